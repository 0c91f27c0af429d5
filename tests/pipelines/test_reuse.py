"""What a second run finds again of the first one's work on each image."""

import gc
import shutil
import struct
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from shardsmith import records
from shardsmith.pipelines import Settings, clean, predict, run_local
from shardsmith.records.auditing import findings
from shardsmith.records.sources import dataset
from shardsmith.records.store.memo import Memo

from ..pictures import noise
from ..records.images.test_png import png
from ..weeks import write_week
from .tiny_backbones import write_resnet


@pytest.mark.slow
def test_only_new_images_are_computed_and_the_model_is_that_of_a_run_without_cache(
    tmp_path, monkeypatch
):
    data, output = (
        Path(write_week(tmp_path, 1, ["red", "green"])).parent / "week-1",
        tmp_path / "out",
    )
    options = {"backbone": write_resnet(tmp_path / "backbone"), "size": 16, "max_drop": 1}
    counts, each, read_spans = Counter(), Memo.each, dataset._read_spans

    def counted(self, contents, compute):
        def counting(positions):
            values = list(compute(positions))
            first = None if isinstance(values[0], dict) else values[0][0]
            kind = "answers" if first is None else str(getattr(first, "dtype", "looks"))
            counts[{"uint8": "pixels", "float16": "features"}.get(kind, kind)] += len(values)
            return values

        return each(self, contents, counting)

    def run(**more):
        counts.clear()
        settings = Settings(data=str(data), steps=40, augment_with="flip", **options, **more)
        return run_local(settings, output, say=lambda line: None)

    monkeypatch.setattr(Memo, "each", counted)
    monkeypatch.setattr(
        dataset, "_read_spans", lambda *a: counts.update(["lists"]) or read_spans(*a)
    )
    first = run()["splits"]
    assert counts == {
        "lists": 1,
        "pixels": 40,
        "looks": 40,
        "features": 2 * first["train"],
        "answers": first["eval"],
    }

    noise(seed=1).save(data / "red/new.png")
    shutil.move(data / "red/1-0.png", data / "green/moved.png")
    second = run()
    assert counts["pixels"] == counts["looks"] == 1 and counts["features"] <= 4
    assert counts["answers"] <= second["splits"]["eval"] + 2, "the baseline answered before"
    assert second["skew"]["max_abs_diff"] == 0

    afresh = run(cache=False)
    assert counts["pixels"] == 41
    one, other = (predict(s["artifacts"]["model"], data)["probability"] for s in (second, afresh))
    np.testing.assert_allclose(one, other, atol=1e-4)
    clean(output)
    assert not (output / "pipeline/.memo").exists()


@pytest.mark.slow
def test_a_png_that_was_written_broken_stops_the_run_or_is_skipped(tmp_path):
    data = Path(write_week(tmp_path, 1, ["red", "green"])).parent / "week-1"
    header = b"IHDR" + struct.pack(">IIBBBBB", 16, 16, 8, 2, 0, 0, 0)
    (data / "red/broken.png").write_bytes(png(header, b"IDAT" + zlib.compress(b"few"), b"IEND"))
    options = {"data": str(data), "backbone": "none", "size": 16, "steps": 2}
    with pytest.raises(records.ShardsmithError, match=r"Cannot use red/broken\.png"):
        run_local(Settings(**options), tmp_path / "out", say=lambda line: None)
    summary = run_local(
        Settings(**options, on_error="skip"), tmp_path / "out", say=lambda line: None
    )
    assert sum(summary["splits"].values()) == 40
    with pytest.raises(records.ShardsmithError, match=r"red/broken\.png: is damaged"):
        records.convert(data, tmp_path / "records")


def test_an_audit_makes_no_copy_of_the_images(tmp_path, monkeypatch):
    for n in range(6):
        (folder := tmp_path / "data" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        noise(200, 200, seed=n // 2).save(folder / f"{n}.{'tif' if n else 'png'}")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    sizes, look = [], findings._audit

    def measured(*given):
        sizes.extend(path.stat().st_size for path in (tmp_path / "temporary").rglob("*.tfrecord"))
        return look(*given)

    monkeypatch.setattr(findings, "_audit", measured)
    assert len(records.audit(tmp_path / "data", html=tmp_path / "page.html").conflicts) == 3
    assert 0 < sum(sizes) < 5000


def test_converting_leaves_its_callers_collector_alone(tmp_path):
    write_week(tmp_path, 1, ["red", "green"], 2)
    gc.freeze()
    try:
        records.convert(tmp_path / "week-1", tmp_path / "records")
        assert gc.get_freeze_count()
    finally:
        gc.unfreeze()
