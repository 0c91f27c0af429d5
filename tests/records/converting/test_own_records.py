"""`convert` on records that it wrote."""

import numpy as np
import pytest

from shardsmith import records
from shardsmith.records import ShardsmithError
from shardsmith.records.converting.reuse import find_input
from shardsmith.records.sources.options import SourceOptions

from ..sources.helpers import converted, make, stripes, with_masks


def test_resizing_records_gives_what_resizing_the_files_does(root, tmp_path):
    make(with_masks(root, [stripes(0, 255)] * 4), {"images/9.jpg": None})
    options = {"resize": (8, 8), "fit": "pad"}
    direct, expected = converted(root, on_error="skip", **options)
    first = records.convert(root, tmp_path / "first", on_error="skip")
    again, rows = converted(tmp_path / "first", compression="gzip", **options)

    np.testing.assert_equal(rows, expected)
    assert (again.features, again.compression) == (direct.features, "GZIP")
    assert again.notes == first.notes | {k: direct.notes[k] for k in ("resized", "class_counts")}
    assert "images/9.jpg" in (tmp_path / "first-records/skipped.jsonl").read_text()
    with pytest.raises(ShardsmithError, match="resized already"):
        records.convert(tmp_path / "first-records", tmp_path / "twice", resize=(4, 4))


def test_any_records_are_recompressed_and_cut_with_their_structure(out, tmp_path):
    records.write([(n, {"x": [n, n]}) for n in range(50)], out, split="val")
    manifest = records.convert(out, tmp_path / "again", compression="zlib", shard_bytes=1000)
    assert len(manifest.splits["val"].shards) > 1
    np.testing.assert_equal(
        *(list(records.read(p).as_numpy_iterator()) for p in (out, tmp_path / "again"))
    )
    for options in ({"resize": (4, 4)}, {"eval_fraction": 0.5}):
        with pytest.raises(ShardsmithError, match=f"{next(iter(options))}="):
            records.convert(out, tmp_path / "refused", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"task": "detection"},
        {"ignore_id": 7},
        {"group": "id"},
        {"stratify": True},
        {"classes": "absent.txt"},
        {"eval_fraction": 0},
        {"on_error": "skip"},
    ],
)
def test_records_refuse_an_option_that_cannot_take_effect(root, out, options):
    records.convert(with_masks(root, [stripes(0, 1)] * 4), out, ignore_id=255)
    agreeing = {"task": "segmentation", "ignore_id": 255}
    assert find_input(str(out), SourceOptions(**agreeing)).task == "segmentation"
    with pytest.raises(ShardsmithError, match=f"which {next(iter(options))}=.* cannot change"):
        find_input(str(out), SourceOptions(**agreeing | options))


def test_a_size_past_the_limit_is_refused(root, tmp_path):
    with pytest.raises(ShardsmithError, match="67,108,864 pixels"):
        records.convert(make(root, ["1.jpg"]), tmp_path / "out", resize=(10001, 10000))
