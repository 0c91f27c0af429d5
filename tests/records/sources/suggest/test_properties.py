"""What holds for every dataset: its plan is whole, and strays and wrappers do not change it."""

import random
import tomllib

import pytest

from shardsmith import records
from shardsmith.records.sources.files.globs import ignoring

from ..formats.objects import refusal, suggested
from ..helpers import checksums, converted, find, make, noise
from .datasets import DATASETS, LINE, STEMS, each

STRAYS = {
    "README.md": "![](docs/overview.png)",
    "LICENSE.txt": "".join(f"{stem}.jpg CC-BY by somebody\n" for stem in STEMS),
    "banner.jpg": None,
    "docs/overview.png": noise(1),
    "static/img/logo.png": noise(2),
    "results/confusion_matrix.png": noise(3),
    "results/history.csv": "epoch,loss\n1,0.5\n2,0.4",
    "notebooks/look.ipynb": {"cells": [f"{STEMS[0]}.jpg"]},
    "config.json": {"rate": 0.1},
    "requirements.txt": "numpy",
    f"runs/detect/predict/labels/{STEMS[0]}.txt": f"{LINE} .9",
    f"runs/detect/predict/{STEMS[0]}.jpg": None,
    f"tried/{STEMS[1]}.txt": LINE,
    "pred/new.jpg": None,
}
WRAPPERS = ["data", "archive (1)", "crash_test", "masks_v2", "images", "predictions", "set [2]"]


def reading(source, wrapper=""):
    """What was read, without the folder around it."""
    examples = [
        (e.id.removeprefix(wrapper), e.split, e.label, e.boxes, len(e.blobs), e.columns)
        for e in source.examples
    ]
    return source.task, source.classes and source.classes.names, sorted(examples, key=str)


@pytest.mark.parametrize("kind", DATASETS)
def test_the_plan_alone_gives_the_same_bytes(root, kind):
    make(root, DATASETS[kind] | STRAYS)
    manifest, _ = converted(root)
    plan = records.plan(root)
    assert plan == manifest.notes["plan"] == records.plan(root, **plan)
    source = find(root, eval_fraction=0.2)
    printed = tomllib.loads(source.plan.as_toml(source.reasons))
    assert {key.replace("-", "_"): value for key, value in printed.items()} == plan
    ignored = ignoring(plan["ignore"])
    assert [path for path in DATASETS[kind] | STRAYS if ignored.match(path)] == list(STRAYS)
    assert checksums(converted(root, **plan)[0]) == checksums(manifest)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", DATASETS)
def test_a_few_unrelated_files_change_nothing(root, kind, seed):
    before = find(make(root, DATASETS[kind]))
    strays = random.Random(f"{kind}{seed}").sample(sorted(STRAYS), 4)
    after = find(make(root, {path: STRAYS[path] for path in strays}))
    assert reading(after) == reading(before)
    assert after.fingerprint() == before.fingerprint()


@pytest.mark.parametrize("kind", DATASETS)
def test_a_wrapping_folder_changes_nothing(root, kind):
    folder = make(root / "plain", DATASETS[kind])
    expected = reading(find(folder))
    for name in WRAPPERS:
        folder = folder.rename(root / name)
        assert reading(find(root), f"{name}/") == expected, name


@pytest.mark.parametrize("folder", ["outputs", "results/v2", "extra"])
@pytest.mark.parametrize("kind", DATASETS)
def test_a_set_of_annotations_is_never_left_over_without_a_stop(root, kind, folder):
    before = find(make(root, DATASETS[kind]))
    make(root, each((folder + "/{stem}.note", "crack 80 0 160 48")))
    for options in ({}, {"task": before.task}, before.plan.keywords()):
        assert f"{folder}/{STEMS[0]}.note seems to annotate" in refusal(root, **options)
    assert reading(find(root, ignore=suggested(root, "ignore"))) == reading(before)


@pytest.mark.parametrize(
    "rival",
    [
        each(("labels_old/{split}/{stem}.txt", LINE)),
        each(("{split}/masks/{stem}.png", None)),
        DATASETS["coco"],
    ],
    ids=["second set", "other task", "other format"],
)
def test_each_printed_plan_works_as_printed(root, rival):
    rival = {path: content for path, content in rival.items() if not path.startswith("images/")}
    _, *blocks = refusal(make(root, DATASETS["yolo"] | rival)).split("\n\n")
    plans = [{k.replace("-", "_"): v for k, v in tomllib.loads(b).items()} for b in blocks]
    assert len(plans) == 2 and plans[0] != plans[1]
    for plan in plans:
        source = find(root, **plan)
        assert len(source.examples) == len(STEMS)
        assert plan.items() <= source.plan.keywords().items()
