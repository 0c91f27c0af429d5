"""Datasets as they lie in people's projects, each with its right reading."""

import json
import unicodedata
from collections import Counter

import numpy as np
import pytest

from shardsmith import records
from shardsmith.records import ShardsmithError
from shardsmith.records.errors import spelling_flags

from ..formats.objects import boxes_of, refusal, splits_of, suggested
from ..helpers import converted, find, labels_of, make, noise, stripes
from .datasets import DATASETS, LINE, NAMES, STEMS, each


def groups_in_both_splits(source, key):
    groups = [{key(e.id) for e in source.examples if e.split == s} for s in ("train", "eval")]
    assert all(groups)
    return groups[0] & groups[1]


def test_a_plan_written_by_hand(root):
    files = [
        f"{split}/{kind}/case{n // 2}_{n}{ending}"
        for split, numbers in (("Learning", range(8)), ("Checking", range(8, 10)))
        for n in numbers
        for kind, ending in (("scans", ".png"), ("masks", "_mask.png"))
    ]
    plan = {
        "layout": "pairs",
        "task": "segmentation",
        "images": "{split}/scans/*.png",
        "masks": "{split}/masks/*_mask.png",
        "splits": {"train": "Learning", "eval": "Checking"},
        "mask_values": "ids",
        "ignore": ["README.md", "docs/**"],
    }
    make(root, [*files, "docs/a.png"])
    assert Counter(splits_of(find(root, **plan)).values()) == {"train": 8, "eval": 2}
    assert records.plan(root, **plan) == plan


def test_a_name_that_only_mentions_a_split_is_none(root):
    for stem, scene in zip(STEMS, ["highway", "crash_test", "dev_board"] * 8, strict=True):
        make(root, {f"images/{scene}/{stem}.jpg": None, f"labels/{scene}/{stem}.txt": LINE})
    assert set(splits_of(find(root)).values()) == {"train"}


def test_eval_beside_validation_is_for_testing(root):
    make(
        root,
        [f"{split}/{name}/1.jpg" for split in ("train", "validation", "eval") for name in "ab"],
    )
    assert splits_of(find(root))["eval/a/1.jpg"] == "test"


def test_a_folder_for_each_case_is_paired_by_the_looks_of_its_masks(root):
    make(root, each(("cases/{stem}/{stem}_Photo/{stem}.png", noise(0))))
    source = find(make(root, each("cases/{stem}/{stem}_spot/{stem}_spot.png")))
    assert [e.mask.name for e in source.examples] == [f"{stem}_spot.png" for stem in STEMS]


def test_a_few_samples_do_not_outvote_the_dataset(root):
    make(root, [f"photos/{NAMES[stem]}/{stem}_{n}.jpg" for stem in STEMS for n in range(4)])
    source = find(make(root, ["trial/bolt/1.jpg", "trial/nut/2.jpg"]))
    assert (len(source.examples), source.plan.ignore) == (96, ("trial/**",))


def test_a_rare_class_is_no_stray(root):
    assert "washer" in find(make(root, [*DATASETS["folders"], "washer/1.jpg"])).classes.names


def test_annotations_for_a_fifth_of_the_class_folders_are_a_question(root):
    make(root, [f"{NAMES[stem]}/{stem}_{n}.jpg" for stem in STEMS for n in range(5)])
    make(root, each(("labels/{stem}_0.txt", LINE)))
    assert {find(root, task=task).task for task in suggested(root, "task")} == {
        "classification",
        "detection",
    }


def test_a_table_that_contradicts_the_class_folders_is_a_question(root):
    rows = [f"{NAMES[stem]}/{stem}.jpg,bolt" for stem in STEMS]
    make(root, DATASETS["folders"] | {"answers.csv": "\n".join(["path,class_name", *rows])})
    assert "answers.csv" in refusal(root)
    assert find(root, layout="folders").classes.names == ("bolt", "nut")


def test_one_bad_file_among_an_images_objects_costs_only_itself(root):
    make(root, DATASETS["objects"] | {f"masks/{STEMS[0]}_shaft.png": stripes(0, 255)[:5]})
    with pytest.raises(ShardsmithError, match=r"_shaft\.png: is 20x5"):
        converted(root)
    manifest, rows = converted(root, on_error="skip")
    assert (len(rows), manifest.notes["skipped"]) == (len(STEMS), 1)
    assert np.array_equal(rows[f"images/{STEMS[0]}.jpg"]["mask"], stripes(1, 0))
    assert np.array_equal(rows[f"images/{STEMS[1]}.jpg"]["mask"], stripes(1, 2))


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("train/{name}/{stem}_jpg.rf.{n}f0e.jpg", lambda id: id.split("/")[-1][:6]),
        ("{name}/patient{number}_{n}.jpg", lambda id: id.split("/")[-1].split("_")[0]),
    ],
)
def test_our_own_split_keeps_variants_and_patients_together(root, name, key):
    values = [{"stem": s, "name": NAMES[s], "number": s[4:], "n": n} for s in STEMS for n in "123"]
    make(root, [name.format(**each) for each in values])
    source = find(root, eval_fraction=0.2)
    assert source.plan.group and not groups_in_both_splits(source, key)
    assert groups_in_both_splits(find(root, eval_fraction=0.2, group="none"), key)


def test_the_frames_of_a_video_stay_together(root):
    make(
        root,
        [f"{kind}/{stem}/{n}.png" for kind in ("images", "masks") for stem in STEMS for n in "123"],
    )
    assert not groups_in_both_splits(find(root, eval_fraction=0.2), lambda id: id.split("/")[1])


def test_several_labels_are_stratified_by_the_rarest(root):
    rows = [f"{n}.jpg,common{'|rare' * (n % 20 == 0)}" for n in range(100)]
    make(
        make(root, [f"{n}.jpg" for n in range(100)]), {"l.csv": "\n".join(["image,labels", *rows])}
    )
    held = [e for e in find(root, eval_fraction=0.2, stratify=True).examples if e.split == "eval"]
    assert Counter(len(example.labels) for example in held) == {1: 19, 2: 1}


@pytest.mark.parametrize("options", [{"group": "(.)"}, {"stratify": True}, {"eval_fraction": 0.3}])
def test_options_for_our_own_split_are_refused_where_the_source_has_one(root, options):
    assert "has no effect" in refusal(make(root, DATASETS["split folders"]), **options)


@pytest.mark.parametrize(
    ("kind", "path"), [("labelme", f"day/{STEMS[3]}.json"), ("coco", "annotations/val.json")]
)
@pytest.mark.parametrize("content", ["", '{"version": 1, "im'])
def test_an_annotation_file_that_cannot_be_parsed_is_a_bad_file(root, kind, path, content):
    assert f"{path} is malformed" in refusal(make(root, DATASETS[kind] | {path: content}))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "utf-32"])
def test_json_is_read_in_the_encodings_that_its_parser_knows(root, encoding):
    expected = boxes_of(find(make(root, DATASETS["coco"])))
    text = json.dumps(DATASETS["coco"]["annotations/boxes.json"])
    assert boxes_of(find(make(root, {"annotations/boxes.json": text.encode(encoding)}))) == expected


def test_names_that_differ_only_in_unicode_form_are_one(root):
    apart = unicodedata.normalize("NFD", "é")
    source = find(make(root, ["train/café/1.jpg", f"val/caf{apart}/2.jpg", "train/tea/3.jpg"]))
    assert [name for _, name in labels_of(source).values()] == ["café", "tea", "café"]
    make(root.parent / "boxes", {"images/é.jpg": None, f"labels/{apart}.txt": LINE})
    assert len(find(root.parent / "boxes").examples[0].boxes) == 1


def test_a_later_span_starts_from_the_plan_of_the_first(root):
    make(root / "1", DATASETS["folders"])
    make(root / "2", DATASETS["folders"] | each(("labels/{stem}.txt", LINE)))
    assert (find(root / "2").task, find(root / "{SPAN}").task) == ("detection", "classification")


def test_a_mistyped_path_names_its_option_once(root):
    with spelling_flags():
        assert refusal(make(root, DATASETS["folders"]), classes="x.txt").startswith(
            "--classes x.txt"
        )


@pytest.mark.parametrize(
    ("folder", "count"), [("test", 20), ("pred", 30), ("docs", 12), ("figures", 5)]
)
def test_unlabelled_folders_beside_the_classes_are_no_classes(root, folder, count):
    source = find(make(root, [*DATASETS["folders"], *(f"{folder}/{n}.jpg" for n in range(count))]))
    assert (source.classes.names, source.plan.ignore) == (("bolt", "nut"), (f"{folder}/**",))


def test_one_of_two_classes_may_be_called_test(root):
    assert find(make(root, ["control/1.jpg", "test/2.jpg"])).classes.names == ("control", "test")


@pytest.mark.parametrize("banner", ["banner.jpg", "Untitled.png"])
def test_a_banner_among_annotated_images_is_no_example(root, banner):
    source = find(make(root, each("{stem}.jpg", ("{stem}.txt", LINE)) | {banner: None}))
    assert (len(source.examples), source.plan.ignore) == (len(STEMS), (banner,))
