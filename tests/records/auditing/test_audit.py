import io
import json
import shutil

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import pytest
from PIL.ImageEnhance import Brightness
from typer.testing import CliRunner

from shardsmith import records
from shardsmith.cli.app import build_app
from shardsmith.records import ShardsmithError
from shardsmith.records.auditing import likeness

from ..helpers import example, write_plain


def scene(seed, size=(120, 90)):
    """A generated picture with smooth patches of colour, as a photo has."""
    patches = np.random.default_rng(seed).integers(20, 215, (6, 8, 3), np.uint8)
    return PIL.Image.fromarray(patches).resize(size, PIL.Image.Resampling.BICUBIC)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.fixture
def groups_of(tmp_path):
    def audit(images):
        rows = [{"id": str(n), "image": saved(i, compress_level=1)} for n, i in enumerate(images)]
        records.write(rows, tmp_path / "images", num_shards=1, overwrite=True)
        groups = records.audit(tmp_path / "images").duplicates
        return [[int(member.id) for member in group] for group in groups]

    return audit


def form(seed):
    """A generated page, which differs from the others in a few small digits."""
    pen = PIL.ImageDraw.Draw(page := PIL.Image.new("RGB", (300, 400), (235, 235, 235)))
    pen.rectangle((15, 15, 285, 45), (30, 60, 120))
    for line, number in enumerate(np.random.default_rng(seed).integers(10**5, 10**6, 6)):
        font = PIL.ImageFont.load_default(13)
        pen.text((25, 70 + 50 * line), f"Field {line}:   {number}", "black", font)
    return page


def frame(seed):
    """What a fixed camera sees of one small thing that moves about."""
    view, (x, y) = scene(0, (480, 360)), (20 + 37 * seed, 300 - 23 * seed)
    PIL.ImageDraw.Draw(view).ellipse((x, y, x + 4, y + 4), "white")
    return view


def faint_frame(seed):
    """The same with a thing that is only 12 grey levels lighter than the ground."""
    view, (x, y) = np.array(scene(0, (480, 360))), (20 + 37 * seed, 300 - 23 * seed)
    view[y : y + 8, x : x + 8] += 12
    return PIL.Image.fromarray(view)


def copies_of(image):
    return [
        PIL.Image.open(io.BytesIO(saved(image, "JPEG", quality=50))),
        image.resize((image.width // 2, image.height // 2)),
        Brightness(image).enhance(1.1),
    ]


def test_copies_are_grouped_and_other_images_are_not(groups_of):
    originals = [scene(seed) for seed in range(40)]
    groups = groups_of(originals + [copy for image in originals[:20] for copy in copies_of(image)])
    assert groups == [[i, *range(40 + 3 * i, 43 + 3 * i)] for i in range(20)]


@pytest.mark.parametrize("make", [form, frame, faint_frame])
def test_lookalikes_are_told_apart_and_their_copies_still_found(groups_of, make):
    originals = [make(seed) for seed in range(12)]
    groups = groups_of(originals + copies_of(originals[3]) + copies_of(originals[11]))
    assert groups == [[3, 12, 13, 14], [11, 15, 16, 17]]


def test_the_ringing_around_a_few_specks_is_no_difference(groups_of):
    view = scene(1, (480, 480)).point(lambda level: level // 2)
    PIL.ImageDraw.Draw(view).ellipse((101, 203, 110, 212), "white")
    assert groups_of([view, PIL.Image.open(io.BytesIO(saved(view, "JPEG", quality=30)))]) == [
        [0, 1]
    ]


def test_blanks_frames_and_other_colours_are_no_copies(groups_of):
    blanks = [PIL.Image.new("RGB", (40, 30), (level,) * 3) for level in range(0, 60, 2)]
    frames = [scene(0) for _ in range(12)]
    for step, view in enumerate(frames):
        PIL.ImageDraw.Draw(view).rectangle((4 * step, 40, 4 * step + 8, 52), "white")
    squares = [PIL.Image.new("RGB", (32, 32)) for _ in range(2)]
    for square, colour in zip(squares, [(200, 0, 0), (0, 102, 0)], strict=True):
        square.paste(colour, (4, 8, 20, 24))
    assert groups_of(blanks + frames + squares) == []
    assert groups_of([frames[5], *frames, blanks[0], blanks[0]]) == [[0, 6], [13, 14]]


def test_hashes_within_four_bits_are_proposed_once_and_few_others():
    random = np.random.default_rng(0)
    hashes = random.integers(0, 2**64, 2000, np.uint64)
    flips = np.bitwise_or.reduce(np.uint64(1) << random.integers(0, 64, (4, 2000), np.uint64))
    pairs = np.hstack(list(likeness._candidates(np.concatenate([hashes, hashes ^ flips]))))
    assert sorted(np.sort(pairs, 0).T.tolist()) == [[i, i + 2000] for i in range(2000)]


@pytest.mark.slow
def test_real_photos_and_video_frames(groups_of, real_data):
    files = [*real_data.glob("photos/*/*.jpg"), *real_data.glob("camvid/val/*.png")]
    images = [PIL.Image.open(file).convert("RGB") for file in sorted(files)]
    copies = [copy for image in images[::20] for copy in copies_of(image)]
    assert groups_of(images + copies) == [
        [20 * i, *range(240 + 3 * i, 243 + 3 * i)] for i in range(12)
    ]


@pytest.fixture
def source(root):
    files = {f"train/cat/{n}.png": scene(n) for n in range(4)}
    files |= {f"train/<dog>/{n}.png": scene(n) for n in range(4, 8)}
    files |= {
        "train/cat/again.jpg": scene(0),
        "train/<dog>/mistaken.png": scene(1),
        "val/cat/small.jpg": scene(2, (60, 45)),
        "val/cat/own.png": scene(8),
        "val/cat/blank.png": PIL.Image.new("RGB", (120, 90), "white"),
        "val/cat/dot.png": scene(9, (12, 9)),
        "val/cat/strip.png": scene(10, (400, 30)),
    }
    for name, image in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / name)
    (root / "val/cat/empty.jpg").touch()
    (root / "val/cat/cut.jpg").write_bytes(saved(scene(11), "JPEG")[:-300])
    return root


def test_a_source_by_the_command(source, tmp_path):
    page = tmp_path / "audit.html"
    result = CliRunner().invoke(build_app(), ["audit", str(source), "--json", "--html", str(page)])
    found = json.loads(result.stdout)
    assert found["class_counts"] == {
        "train": {"<dog>": 5, "cat": 5},
        "eval": {"<dog>": 0, "cat": 6},
    }
    assert found["missing_classes"] == {"eval": ["<dog>"]}
    mistaken = ["train/<dog>/mistaken.png", "train/cat/1.png"]
    assert {k: sorted(map(sorted, found[k])) for k in ("duplicates", "leaks", "conflicts")} == {
        "duplicates": [mistaken, ["train/cat/0.png", "train/cat/again.jpg"]],
        "leaks": [["train/cat/2.png", "val/cat/small.jpg"]],
        "conflicts": [mistaken],
    }
    assert found["flaws"] == {
        "blank_images": ["val/cat/blank.png"],
        "damaged_images": ["val/cat/cut.jpg"],
        "odd_sizes": ["val/cat/dot.png"],
        "odd_shapes": ["val/cat/strip.png"],
    }
    assert list(found["skipped"]) == ["val/cat/empty.jpg"]
    assert page.read_text().count("<img") == 11
    assert "<dog>" not in page.read_text()


def test_records_give_what_their_source_gives(source, out):
    records.convert(source, out, on_error="skip", check="headers", shard_bytes=30_000)
    assert records.audit(out) == records.audit(source)
    shutil.rmtree(source)
    text = CliRunner().invoke(build_app(), ["audit", str(out)]).stdout
    assert "Leaks: one image in several splits (1)\n  train/cat/2.png (train), val/" in text
    with pytest.raises(ShardsmithError, match="layout= has no effect"):
        records.audit(out, layout="folders")


def test_masks_and_boxes(out):
    left, box = np.zeros((90, 120), np.uint8), [0.1, 0.1, 0.5, 0.5]
    left[:, :50] = 1
    usual = {"mask": left, "boxes": [box], "box_labels": [1]}
    rows = [
        usual | {"image": saved(scene(0))},
        usual | {"image": saved(scene(0, (60, 45))), "mask": left[::2, ::2]},
        usual | {"image": saved(scene(1))},
        usual | {"image": saved(scene(1)), "mask": left[:, ::-1]},
        usual | {"image": saved(scene(2))},
        usual | {"image": saved(scene(2)), "boxes": [[0.5, 0.5, 0.9, 0.9]]},
        usual | {"image": saved(scene(3)), "mask": left * 255},
        usual | {"image": saved(scene(4)), "boxes": [[0.5, 0.5, 0.53, 0.9]]},
    ]
    features = {
        "image": records.Image(),
        "mask": records.Mask(["ground", "thing"], 255),
        "boxes": records.Boxes(),
        "box_labels": records.Label(shape=(None,)),
    }
    records.write(rows, out, features=features, num_shards=3, compression="gzip")
    found = records.audit(out, html=out.with_suffix(".html")).to_json()
    assert len(found["duplicates"]) == 3
    assert found["conflicts"] == [["train/2", "train/3"], ["train/4", "train/5"]]
    assert found["flaws"] == {"empty_masks": ["train/6"], "tiny_boxes": ["train/7"]}
    assert found["class_counts"]["train"]["thing"] == 6 * 90 * 50 + 45 * 25


def test_pixels_that_are_stored_as_tensors(out):
    for split, seeds in {"train": [0, 1, 2], "eval": [3, 1]}.items():
        pixels = np.stack([scene(seed, (32, 32)) for seed in seeds]) + len(seeds)
        records.write({"image": pixels.astype(np.uint8)}, out, split=split)
    assert records.audit(out).leaks == [[("train", "train/1"), ("eval", "eval/1")]]


def test_other_peoples_records(tmp_path):
    rows = [example(image=saved(scene(n // 2)), label=n // 2, mask=b"?") for n in range(3)]
    found = records.audit(write_plain(tmp_path / "a" / "train.tfrecord", rows).parent).to_json()
    assert found["duplicates"] == [["train/0", "train/1"]]
    assert found["class_counts"] == {"train": {"0": 2, "1": 1}}
    with pytest.raises(ShardsmithError, match="holds no images"):
        records.audit(write_plain(tmp_path / "b.tfrecord", [example(n=1)]))
