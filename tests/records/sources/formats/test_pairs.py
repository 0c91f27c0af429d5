import pytest

from shardsmith.records import ShardsmithError

from ..helpers import find, make

SPLITS = {"train": "train", "val": "eval"}


def pairs_of(source):
    return {example.id: (example.split, example.mask.path) for example in source.examples}


@pytest.mark.parametrize("numbers", [["1"], ["1", "2", "10"], [f"{i:04d}" for i in range(30)]])
@pytest.mark.parametrize(
    ("image", "mask", "others"),
    [
        ("images/{s}/{n}.jpg", "masks/{s}/{n}.png", []),
        ("{s}/images/{n}.JPG", "{s}/labels/{n}.png", []),
        ("{s}/{n}.png", "{s}annot/{n}.png", []),
        ("{s}/a{n}.png", "{s}_labels/a{n}_L.png", []),
        ("{s}_images/img_{n}.jpg", "{s}_masks/mask_{n}.png", []),
        ("{s}/x_{n}.jpg", "{s}_masks/x_{n}_mask.gif", []),
        ("{s}_frames/img/{n}.jpg", "{s}_masks/img/{n}.png", []),
        ("img_dir/{s}/{n}.jpg", "ann_dir/{s}/{n}.png", []),
        ("ADE/images/{s}/ADE_{s}_{n}.jpg", "ADE/annotations/{s}/ADE_{s}_{n}.png", []),
        ("{s}/p{n}_sat.jpg", "{s}/p{n}_mask.png", []),
        ("{s}/p{n}/p{n}.tif", "{s}/p{n}/p{n}_mask.tif", []),
        ("{s}/{n}.jpg", "{s}/{n}.png", []),
        ("{s}/images/video{n}/0.jpg", "{s}/masks/video{n}/0.png", []),
        ("{s}/case{n}/image.png", "{s}/case{n}/mask.png", []),
        ("{s}/case{n}/images/a.png", "{s}/case{n}/masks/a.png", []),
        ("{s}/images/{n}_{s}.tif", "{s}/1st_manual/{n}_manual1.gif", []),
        ("ISIC_{s}_Input/ISIC_{n}.jpg", "ISIC_{s}_GroundTruth/ISIC_{n}_segmentation.png", []),
        ("seg_{s}/images/{n}.jpg", "seg_{s}/gt/{n}.png", ["seg_{s}/overlay/{n}.jpg"]),
        ("{s}/images/{n}.jpg", "{s}/labels/{n}.png", ["{s}/labels_color/{n}.png"]),
        (
            "leftImg8bit/{s}/ulm/ulm_{n}_000019_leftImg8bit.png",
            "gtFine/{s}/ulm/ulm_{n}_000019_gtFine_labelIds.png",
            [f"gtFine/{{s}}/ulm/ulm_{{n}}_000019_gtFine_{k}.png" for k in ("color", "instanceIds")],
        ),
    ],
)
def test_usual_layouts(root, image, mask, others, numbers):
    names = [{"s": split, "n": number} for split in SPLITS for number in numbers]
    make(root, [pattern.format(**each) for each in names for pattern in (image, mask, *others)])
    expected = {image.format(**each): (SPLITS[each["s"]], mask.format(**each)) for each in names}
    assert pairs_of(find(root)) == expected


def test_lists_beside_the_folders_give_the_splits(root):
    make(root, [f"images/{name}.jpg" for name in ("Bengal_1", "pug_1", "pug_2")])
    make(root, [f"annotations/trimaps/{name}.png" for name in ("Bengal_1", "pug_1", "pug_2")])
    lists = {"trainval": "Bengal_1 1 1 1\npug_2 2 2 1\n", "test": "pug_1 2 2 1\n", "list": "#x"}
    make(root, {f"annotations/{name}.txt": text for name, text in lists.items()})
    assert {e.id: e.split for e in find(root).examples} == {
        "images/Bengal_1.jpg": "train",
        "images/pug_2.jpg": "train",
        "images/pug_1.jpg": "test",
    }


def test_two_series_of_masks_need_a_choice(root):
    names = ["a_1", "a_2", "b_1"]
    make(root, [f"img/{name}.jpg" for name in names])
    make(root, [f"gt/{name}_{kind}.png" for name in names for kind in ("labelIds", "trainIds")])
    with pytest.raises(ShardsmithError, match=r"more than one way.*masks='gt/\*_\w+Ids"):
        find(root)
    assert (
        pairs_of(find(root, masks="gt/*_trainIds.png"))["img/b_1.jpg"][1] == "gt/b_1_trainIds.png"
    )


def test_unusual_folders_by_option(root, tmp_path):
    make(root, [f"{split}{kind}/1.png" for split in SPLITS for kind in "AB"])
    source = find(root, images="{split}A", masks="{split}B")
    assert pairs_of(source)["valA/1.png"] == ("eval", "valB/1.png")
    make(tmp_path, ["apart/1.png"])
    for masks in (str(tmp_path / "apart"), "../apart"):
        assert pairs_of(find(root / "valA", masks=masks.replace("..", "../.."))) == {
            "1.png": ("train", "../../apart/1.png")
        }
    with pytest.raises(ShardsmithError, match="masks='absent': no such file or folder"):
        find(root, masks="absent")


def test_unpaired_files_are_listed_together_and_never_matched_up(root):
    make(root, [f"images/a_{i}.jpg" for i in range(9)] + [f"masks/a_{i}.png" for i in range(7)])
    make(root, ["masks/b_8.png"])
    with pytest.raises(ShardsmithError) as caught:
        find(root)
    for line in ("a_7.jpg: has no mask", "a_8.jpg: has no mask", "b_8.png: has no image"):
        assert line in str(caught.value)
    source = find(root, on_error="skip", max_skipped=0.3)
    assert (len(source.examples), len(source.faults)) == (7, 3)


def test_numbers_are_not_cut_to_force_a_match(root):
    make(root, ["images/001.jpg", "images/002.jpg", "masks/101.png", "masks/102.png"])
    with pytest.raises(ShardsmithError, match="no image has a mask"):
        find(root)


def test_one_mask_is_not_shared(root):
    make(root, ["images/1.jpg", "images/1.jpeg", "images/2.jpg", "masks/1.png", "masks/2.png"])
    with pytest.raises(ShardsmithError, match=r"shares the mask masks/1\.png"):
        find(root)


def test_validation_images_need_masks_but_test_images_do_not(root):
    make(root, ["train/1.jpg", "train_masks/1.png", "test/2.jpg"])
    make(root, {"train_masks.csv": "img,rle_mask\n1.jpg,3 4\n"})
    assert pairs_of(find(root)) == {"train/1.jpg": ("train", "train_masks/1.png")}
    with pytest.raises(ShardsmithError, match=r"val/3\.jpg: has no mask"):
        find(make(root, ["val/3.jpg"]))
