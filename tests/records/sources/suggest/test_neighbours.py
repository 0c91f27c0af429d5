"""Datasets that lie beside other datasets, and names that tell which images belong together."""

import re
from ast import literal_eval

import numpy as np
import pytest

from ..formats.objects import refusal, splits_of, suggested
from ..helpers import encoded, find, labels_of, make, noise, photo, stripes
from .datasets import DATASETS, LINE, NAMES, STEMS, each
from .test_untidy import groups_in_both_splits

FLOWERS = [f"{s}/{name}/{n}.jpg" for s in ("train", "val") for name in "xy" for n in range(5)]


def classes_in(root, **options):
    return find(root, **options).classes.names


def test_a_folder_of_data_and_one_of_results_are_no_classes(root):
    make(root / "dataset", DATASETS["table"])
    make(root / "results", [f"run{n % 3}/plot{n}.jpg" for n in range(30)])
    assert classes_in(root) == ("bolt", "nut")
    rows = (f"{stem}.jpg,{name},{name}" for stem, name in NAMES.items())
    make(root, {"dataset/labels.csv": "\n".join(["image,kind,shape", *rows])})
    assert classes_in(root, label_column=suggested(root, "label_column")[0]) == ("bolt", "nut")


@pytest.mark.parametrize("folder", ["parts", "parts_data"])
def test_two_datasets_are_no_classes(root, folder):
    make(root / folder, DATASETS["split folders"])
    make(root / "flowers", FLOWERS)
    choices = {classes_in(root, ignore=glob) for glob in suggested(root, "ignore")}
    assert choices == {("bolt", "nut"), ("x", "y")}
    assert classes_in(root, layout="folders") == ("flowers", folder)


def test_class_folders_beside_a_dataset_of_masks(root):
    make(root / "flower_data", [*FLOWERS, *(f"train/x/more{n}.jpg" for n in range(40))])
    make(root / "scan_data", DATASETS["pairs"])
    assert classes_in(root, task="classification") == ("x", "y")


def test_the_same_images_before_they_were_split_are_left_over(root):
    for path in DATASETS["split folders"]:
        data = photo(path)
        make(root, {f"data/{path}": data, f"raw_data/{path.partition('/')[2]}": data})
    assert {*splits_of(find(root))} == {f"data/{path}" for path in DATASETS["split folders"]}


@pytest.mark.parametrize("name", ["data center", "tower"])
def test_classes_that_hold_their_splits_or_mention_data_stay_classes(root, name):
    make(root / "flat", [f"{each}/{n}.jpg" for each in (name, "barn") for n in range(8)])
    make(
        root / "split", [f"{c}/{s}/{n}.jpg" for c in "ab" for s in ("train", "val") for n in "123"]
    )
    assert classes_in(root / "flat") == ("barn", name)
    assert classes_in(root / "split") == ("a", "b")


@pytest.mark.parametrize("name", ["border_collie", "spare parts", "objects"])
def test_a_class_is_no_preview_though_each_numbers_its_images_anew(root, name):
    make(root, [f"{each}/{n}.jpg" for each in (name, "axe") for n in range(8)])
    assert classes_in(root) == ("axe", name)


def test_a_folder_that_holds_only_a_copy_of_one_class_is_no_class(root):
    make(root, DATASETS["folders"] | {f"Augmented/nut/{n}.jpg": None for n in range(12)})
    assert classes_in(root) == ("bolt", "nut")


def test_yolo_trains_on_what_its_yaml_names(root):
    other = each("old-training/images/o{stem}.jpg", ("old-training/labels/o{stem}.txt", LINE))
    make(root, DATASETS["yolo"] | other)
    assert len(find(root).examples) == len(STEMS)


def test_images_in_no_split_beside_train_and_eval_are_a_question(root):
    make(root, each("{split}/images/{stem}.jpg", "{split}/masks/{stem}.png"))
    make(root, each("tiles/images/t{stem}.jpg", "tiles/masks/t{stem}.png"))
    assert "tiles/images/tpart00.jpg, lie in no split" in refusal(root)
    assert "ignore=['tiles/**']" in refusal(root) and "['train=train', 'eval=val']" in refusal(root)
    assert len(find(root, ignore=["tiles/**"]).examples) == 24
    joined = splits_of(find(root, splits=["train=train", "eval=val"]))
    assert len(joined) == 48 and joined["tiles/images/tpart00.jpg"] == "train"


def test_masks_that_each_have_their_own_class_list_are_refused(root):
    make(root, each("pic/{stem}.jpg", ("mask/{stem}.png", stripes(0, 1))))
    make(root, {f"out/{s}_json/label_names.txt": f"_background_\n{NAMES[s]}" for s in STEMS})
    assert "one id means several classes" in refusal(root)


def test_a_table_may_have_lost_the_zeros_of_its_stems(root):
    make(root, [f"scans/{n:03}.jpg" for n in range(12)])
    make(root, {"labels.csv": "id,label\n" + "".join(f"{n},{'ab'[n // 6]}\n" for n in range(12))})
    found = labels_of(find(root))
    assert found == {f"scans/{n:03}.jpg": ("train", "ab"[n // 6]) for n in range(12)}


@pytest.mark.parametrize(
    "stems",
    [
        ["{:04}_OD_f_1", "{:04}_OI_f_2"],
        ["P{:03}", "P{:03}-left", "P{:03}-left_flip"],
        ["COVID-{:05}a", "COVID-{:05}b"],
        ["face {:02}", "face {:02}-with-mask"],
    ],
)
def test_images_that_share_their_number_stay_together(root, stems):
    make(root, [f"{'ab'[n % 2]}/{stem.format(n)}.jpg" for n in range(40) for stem in stems])
    source = find(root, eval_fraction=0.2)
    assert not groups_in_both_splits(source, lambda id: re.search(r"\d+", id)[0])


def test_a_leading_number_that_is_the_class_is_no_group(root):
    make(root, [f"c{c}/{c}_{n:03}x.jpg" for c in range(25) for n in range(4)])
    assert find(root, eval_fraction=0.2).plan.group is None


@pytest.mark.parametrize("stems", [["leaf_{}", "leaf_rot90_{}"], ["img_{}", "salt_noise_img_{}"]])
def test_variants_with_words_before_their_number_stay_together(root, stems):
    make(root, [f"{'ab'[n % 2]}/{stem.format(n)}.jpg" for n in range(40) for stem in stems])
    source = find(root, eval_fraction=0.2)
    assert not groups_in_both_splits(source, lambda id: re.search(r"(\d+)\.", id)[1])


@pytest.mark.parametrize(
    "names", [("Dataset 1", "Dataset 2"), ("DataTraining", "Data tes"), ("raw_data", "pear")]
)
def test_parts_of_a_download_are_no_classes(root, names):
    make(root, [f"{name}/{n}.jpg" for name in names for n in range(8)])
    assert "seems to be a part of a download" in refusal(root)
    assert {*classes_in(root, layout="folders")} == {*names}


def test_words_for_images_may_be_classes(root):
    make(root, [f"{name}/{name}{n}.jpg" for name in ("cooked", "raw") for n in range(8)])
    assert classes_in(root) == ("cooked", "raw")


def test_two_sortings_of_the_same_images_are_no_classes(root):
    for n in range(12):
        paths = f"rank/{'xyz'[n % 3]}/{n}.jpg", f"suit/{'ab'[n % 2]}/{n}.jpg"
        make(root, dict.fromkeys(paths, photo(n)))
    choices = {classes_in(root, images=glob) for glob in suggested(root, "images")}
    assert choices == {("x", "y", "z"), ("a", "b")}


def test_plots_beside_their_photos_are_a_question(root):
    photos = [f"{name}/{name}{n}.jpg" for name in "ab" for n in range(8)]
    make(make(root, photos), {p.replace(".jpg", "_Histogram.png"): noise(p) for p in photos})
    assert [*splits_of(find(root, ignore=suggested(root, "ignore")))] == photos


def test_labels_of_a_test_folder_do_not_stand_for_the_dataset(root):
    make(root, [f"data/raw/{name}/{name}{n}.jpg" for name in "ab" for n in range(12)])
    make(root, [f"data/bikes_test/t{n}.jpg" for n in range(12)])
    rows = "".join(f"t{n}.jpg,{n % 2}\n" for n in range(12))
    make(root, {"data/bikes_test/bikes.csv": f"filename,class\n{rows}"})
    assert "is named for testing. 24 other images" in refusal(root)
    assert len(find(root, layout="table").examples) == 12


@pytest.mark.parametrize(
    ("split", "whole"), [("first/{}", "second/all"), ("{}", "all"), ("{}", "unsorted")]
)
def test_editions_that_split_the_same_images_otherwise_are_not_joined(root, split, whole):
    for n in range(24):
        for folder in (split.format("test" if n < 8 else "train"), whole):
            make(root, {f"{folder}/images/{n}.jpg": photo(n), f"{folder}/labels/{n}.txt": LINE})
    assert "hold mostly the same images" in refusal(root)
    assert {len(find(root, ignore=glob).examples) for glob in suggested(root, "ignore")} == {24}
    assert len(find(root, layout="yolo").examples) == 48


def test_stored_features_are_no_annotations(root):
    make(root, DATASETS["folders"])
    make(root, {f"gist_features/{stem}.jpg.npy": b"\x93NUMPY" for stem in STEMS})
    assert classes_in(root) == ("bolt", "nut")


def test_a_few_plain_photos_that_mention_a_matte_are_no_masks(root):
    make(root, [f"{name}/{name}{n}.jpg" for name in ("sink", "tap") for n in range(20)])
    white = encoded(np.full((40, 40, 3), 255, np.uint8), "JPEG")
    make(root, {"tap/matte-black.jpg": white})
    assert len(find(root).examples) == 41


def test_the_plots_of_many_training_runs_are_no_dataset(root):
    make(root, DATASETS["yolo"])
    kinds = ("labels", "pred")
    make(root, [f"runs/detect/train{n}/val_batch0_{k}.jpg" for n in range(30) for k in kinds])
    source = find(root)
    assert source.task == "detection" and "train2" not in repr(source.plan.splits)


def test_a_few_files_in_pixels_are_no_rival_of_yolo_labels(root):
    make(root, each("images/{stem}.jpg", ("labels/{stem}.txt", LINE)))
    make(root, {f"input/ground-truth/{stem}.txt": "0 7 3 18 12" for stem in STEMS[:8]})
    assert find(root).plan.annotations == ("labels/*.txt",)


def test_two_folders_of_images_for_the_same_masks_are_a_question(root):
    make(root, each("images/{stem}.jpg", "images_IR/{stem}.jpg", "masks/{stem}.png"))
    for folder in (choices := suggested(root, "images")):
        assert {e.image.folder for e in find(root, images=folder).examples} == {folder}
    assert {*choices} == {"images", "images_IR"}


def test_a_field_that_is_spelt_in_several_ways_is_one(root):
    def entry(n, stem):
        box = {"name": "rect", "x": 1, "y": 1, "width": 5, "height": 5}
        field = ["Part Kind", "PartKind", "part_kind"][n % 3]
        regions = [{"shape_attributes": box, "region_attributes": {field: NAMES[stem]}}]
        return {"filename": f"{stem}.jpg", "regions": regions}

    entries = {stem: entry(n, stem) for n, stem in enumerate(STEMS)}
    source = find(make(root, each("{stem}.jpg") | {"via.json": entries}))
    assert source.classes.names == ("bolt", "nut") and all(e.boxes for e in source.examples)


@pytest.mark.parametrize(("outlined", "asks"), [(1, False), (12, True)])
def test_a_few_outlines_among_boxes_raise_no_question(root, outlined, asks):
    def box(n):
        outline = [[1, 1, 6, 1, 3, 6]] * (n < outlined)
        return {"id": n, "image_id": n, "category_id": 1, "bbox": [1, 1, 5, 5]} | {
            "segmentation": outline
        }

    coco = {
        "images": [{"id": n, "file_name": f"{stem}.jpg"} for n, stem in enumerate(STEMS)],
        "annotations": [*map(box, range(len(STEMS)))],
        "categories": [{"id": 1, "name": "nut"}],
    }
    make(root, each("{stem}.jpg") | {"coco.json": coco})
    assert "more than one way" in refusal(root) if asks else find(root).task == "detection"


def test_a_second_folder_of_masks_is_a_question_though_it_shares_less_of_the_names(root):
    kinds = ["images/{}_training.jpg", "mask/{}_training_mask.png", "1st_manual/{}_manual1.png"]
    make(root, [kind.format(n) for kind in kinds for n in range(21, 31)])
    sources = [find(root, masks=glob) for glob in suggested(root, "masks")]
    assert {(s.examples[0].mask.folder, len(s.examples)) for s in sources} == {
        ("mask", 10),
        ("1st_manual", 10),
    }


def test_a_few_figures_of_masks_do_not_hide_the_datasets_own(root):
    make(
        root, [f"data/{kind.format(n)}" for kind in ("in/{}.jpg", "maps/{}.png") for n in range(40)]
    )
    make(root, [f"figures/{kind.format(n)}" for kind in ("raw/{}.jpg", "gt/{}.png") for n in "xyz"])
    assert {example.mask.folder for example in find(root).examples} == {"data/maps"}


def test_splits_may_be_glued_to_a_word(root):
    names = {"traincrop": "train", "valcrop": "eval", "testcrop": "test"}
    make(
        root,
        [f"{name}/{name[1]}{n}.{e}" for name in names for n in range(6) for e in ("jpg", "png")],
    )
    assert {id.split("/")[0]: split for id, split in splits_of(find(root)).items()} == names


def test_tiles_that_count_their_pixels_from_one_stay_together(root):
    places = [(n, x, y) for n in range(12) for x in (1, 641) for y in (1, 361)]
    make(root, [f"{'ab'[n % 2]}/2016_{n:03}_{x}_{y}.jpg" for n, x, y in places])
    assert not groups_in_both_splits(find(root, eval_fraction=0.3), lambda id: id.split("_")[1])


def test_folders_whose_files_are_named_for_the_same_things_are_a_question(root):
    make(
        root, [f"{who}/{sign}{n}.jpg" for who in ("ann", "bob") for sign in "ABCDE" for n in "123"]
    )
    pattern = literal_eval(re.search(r"label_pattern=('.*?')", refusal(root))[1])
    assert classes_in(root, label_pattern=pattern) == tuple("ABCDE")
    assert classes_in(root, layout="folders") == ("ann", "bob")


def test_a_few_files_that_are_named_by_letters_raise_no_question(root):
    make(root, [f"{name}/{letter}.jpg" for name in ("cat", "dog") for letter in "abcdefgh"])
    assert classes_in(root) == ("cat", "dog")


def test_the_names_that_cameras_and_browsers_give_are_no_classes(root):
    starts = ["IMG_", "DSC", "images ", "download ", "photo", "Screenshot "]
    make(root, [f"{name}/{start}{n}.jpg" for name in "ab" for start in starts for n in range(3)])
    assert classes_in(root) == ("a", "b")


def test_a_list_of_where_the_images_came_from_is_no_annotation(root):
    lines = (
        f"https://example.com/{stem}.jpg\nhttps://example.com/{n}x.jpg\n"
        for n, stem in enumerate(STEMS)
    )
    assert classes_in(make(root, DATASETS["folders"] | {"found.txt": "".join(lines)})) == (
        "bolt",
        "nut",
    )


@pytest.mark.parametrize(
    ("path", "thing"),
    [
        ("{c}/ab{n}cd_{k:02}.jpg", r"ab\d+"),
        ("{c}/{m:05}_{k:05}.jpg", r".*_"),
        ("{c}/0_{n:05}_{k:05}.jpg", r"_\d+_"),
    ],
)
def test_names_that_differ_only_in_their_last_number_stay_together(root, path, thing):
    places = [dict(c="abcd"[n % 4], n=n, m=n // 4, k=k) for n in range(44) for k in (1, 2, 3)]
    source = find(make(root, [path.format(**place) for place in places]), eval_fraction=0.3)
    assert not groups_in_both_splits(source, lambda id: re.search(thing, id)[0])


@pytest.mark.parametrize(("stem", "is_video"), [("{:05}", True), ("frame_{}", True), ("{}", False)])
def test_folders_with_words_for_names_are_videos_only_if_their_files_are_frames(
    root, stem, is_video
):
    folders = ["bear", "bus", "camel", "dog", "goat", "swan"]
    kinds = ("images/{}/{}.jpg", "masks/{}/{}.png")
    make(root, [k.format(f, stem.format(n)) for k in kinds for f in folders for n in range(5)])
    assert (find(root, eval_fraction=0.3).plan.group == "(.*)/") == is_video


def test_a_series_may_keep_its_images_in_a_folder_of_their_own(root):
    kinds = ("{:02}/images/{}.jpg", "{:02}/masks/{}.png")
    make(root, [kind.format(series, n) for kind in kinds for series in range(6) for n in range(5)])
    assert not groups_in_both_splits(find(root, eval_fraction=0.3), lambda id: id[:2])


def test_two_annotators_masks_beside_their_images_are_a_question(root):
    make(root, each("{stem}L.jpg", "{stem}L_1stHO.png", "{stem}L_2ndHO.png"))
    assert suggested(root, "masks") == ["*_1stHO.*", "*_2ndHO.*"]


def test_a_folder_for_each_label_of_a_table_is_no_video(root):
    paths = {f"{name}/{n:05}.jpg": id for id, name in enumerate("uvwxyz") for n in range(4)}
    rows = "".join(f"{path},{id}\n" for path, id in paths.items())
    make(make(root, [*paths]), {"labels.csv": f"image,label\n{rows}"})
    assert find(root, eval_fraction=0.3).plan.group is None
