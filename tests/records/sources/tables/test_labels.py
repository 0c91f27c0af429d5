"""One label an image, or several."""

import pytest

from shardsmith.records import ShardsmithError

from ..helpers import converted, make
from .helpers import advice, find, label_lists_of, table

IMAGES = [f"images/{stem}.jpg" for stem in "abc"]
SEVERAL = [["bolt"], ["bolt", "nut"], ["nut"]]


def column(root, *cells, name="label"):
    rows = "".join(f'\n{number}.jpg,"{cell}"' for number, cell in enumerate(cells))
    return table(root, f"image,{name}{rows}", images=[f"{n}.jpg" for n in range(len(cells))])


def names_of(source):
    return [source.classes.names[example.label] for example in source.examples]


@pytest.mark.parametrize(
    "cell",
    [
        "bolt|nut",
        "nut; bolt;",
        "bolt,nut",
        "bolt, nut",
        "bolt nut",
        "bolt|nut|bolt",
        "[bolt, nut]",
        "['bolt', 'nut']",
        '[""bolt"", ""nut""]',
        "['bolt' 'nut']",
    ],
)
def test_several_labels_in_a_cell(root, cell):
    assert label_lists_of(find(column(root, "bolt", cell, "nut", ""))) == [*SEVERAL, []]


@pytest.mark.parametrize(
    "text",
    [
        "image,label\na,bolt\nb,bolt\nc,nut\nb,nut",
        "ImageID,LabelName,Confidence\na,bolt,1\na,nut,0\nb,bolt,1\nb,nut,1\nc,nut,1",
        "filename, bolt, nut\na.jpg, 1, 0\nb.jpg, 1, 1\nc.jpg, 0, 1",
        "image,bolt,nut\na,1.000e+00,0.000e+00\nb,1.0,1.0\nc,0.0,1.0",
        "image,bolt,nut\na,1E+00,0E+00\nb,1e0,10e-1\nc,0,1",
        "image,bolt,nut,split\na,1,-1,train\nb,1,1,train\nc,-1,1,val",
        "image,bolt,nut,site\na,TRUE,,x\nb,TRUE,TRUE,x\nc,FALSE,TRUE,y",
        "choice,image\nbolt,/data/upload/3/0a1b2c3d-a.jpg\n"
        '"{""choices"":[""bolt"",""nut""]}",/data/upload/3/1a1b2c3d-b.jpg\nnut,c.jpg',
        [{"image": name, "labels": each} for name, each in zip("abc", SEVERAL, strict=True)],
    ],
)
def test_several_labels_in_rows_or_columns(root, text):
    assert label_lists_of(find(table(root, text, images=IMAGES))) == SEVERAL


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("target", ["16 0", "5"]),
        ("tags", ["clear primary", "haze primary water"]),
        ("labels", ["scab", "rust", "scab rust"]),
        ("labels", ["a b", "a c d", "b c", "d"]),
        ("Finding Labels", ["No Finding", "Mass|Pleural Thickening"]),
    ],
)
def test_lists_as_competitions_write_them(root, name, cells):
    mark = "|" if "|" in cells[1] else " "
    found = label_lists_of(find(column(root, *cells, name=name)))
    assert found == [sorted(cell.split(mark)) for cell in cells]


@pytest.mark.parametrize(
    "names",
    [
        ["tench, Tinca tinca", "maillot", "maillot, tank suit", "great white shark, man-eater"],
        ["apple", "ripe apple", "unripe apple", "pear", "ripe pear", "unripe pear"],
        ["Pepper,_bell___healthy", "Pepper,_bell___spot", "Tomato___healthy"],
        ["Apple, scab", "Apple, healthy", "Pear, scab", "Pear, healthy"],
        ["9" * 5000, "1"],
    ],
    ids=lambda names: names[0][:9],
)
def test_names_that_only_look_like_lists(root, names):
    assert names_of(find(column(root, *names))) == names


def test_a_doubt_is_settled_either_way_or_by_a_list(root):
    names = ["water", "bottle", "water bottle", "hot dog", "ice cream"]
    several, one = advice(column(root, *names), "several labels, or one")
    assert label_lists_of(find(root, **several))[2] == ["bottle", "water"]
    assert names_of(find(root, **one)) == names
    assert names_of(find(make(root, {"list.txt": "\n".join(names)}), classes="list.txt")) == names


def test_a_comma_between_numbers_is_asked_about(root):
    (several,) = advice(column(root, "1,2", "0"), "a measurement")
    assert label_lists_of(find(root, **several)) == [["1", "2"], ["0"]]


@pytest.mark.parametrize(
    "text",
    [
        "image,label\n0,b" + "".join(f"\n{n},a" for n in range(20)),
        "image,a,b\n0,1,1" + "".join(f"\n{n},1,0" for n in range(1, 20)),
    ],
    ids=["rows", "columns"],
)
def test_a_rare_second_label_is_a_bad_file_until_the_task_is_named(root, text):
    (several,) = advice(table(root, text, images=[f"{n}.jpg" for n in range(20)]), "Bad files, 1")
    assert label_lists_of(find(root, **several))[:2] == [["a", "b"], ["a"]]


def test_letters_of_the_alphabet_are_not_a_box(root):
    text = "filename,H,W,X,Y,Z\na.jpg,1,0,0,1,0\nb.jpg,0,1,1,0,0\nc.jpg,0,0,0,0,0"
    manifest, rows = converted(table(root, text, "_classes.csv", IMAGES))
    assert manifest.classes == tuple("HWXYZ")
    assert [rows[name]["labels"].tolist() for name in IMAGES] == [[0, 3], [1, 2], []]


def test_a_damaged_flag_loses_no_class(root):
    with pytest.raises(ShardsmithError, match=r"a\.jpg: has nothing like 0 or 1 under 'bolt'"):
        find(table(root, "image,bolt,nut,pin\na,#N/A,1,0\nb,1,1,0\nc,0,1,1", images=IMAGES))


def test_labels_beside_boxes_are_each_read_on_request(root):
    make(root, {"boxes.csv": "image,label,xmin,ymin,xmax,ymax\na,pin,1,1,5,5\nb,pin,1,1,5,5"})
    table(root, "ImageID,LabelName,Confidence\na,bolt,1\nb,bolt,0\nc,nut,1", images=IMAGES)
    tasks = {each["task"]: find(root, **each).classes.names for each in advice(root, "one way")}
    assert tasks == {"multilabel": ("bolt", "nut"), "detection": ("pin",)}


def test_flags_beside_masks_stop_nothing(root):
    table(root, "image,night,rain\na,1,1\nb,0,0\nc,1,0", "weather.csv", IMAGES)
    assert find(make(root, [f"masks/{stem}.png" for stem in "abc"])).task == "segmentation"


def test_of_two_label_columns_one_is_chosen(root):
    table(root, "image,fine_label,coarse_label\na,x,p\nb,y,p\nc,z,q", images=IMAGES)
    (choice,) = advice(root, "could each be the label")
    assert names_of(find(root, **choice)) == ["x", "y", "z"]
    with pytest.raises(ShardsmithError, match=r"label_column='kind'.*labels\.csv has only"):
        find(root, label_column="kind")


def test_measurements_are_classes_once_they_are_listed(root):
    advice(column(root, "0.5", "1.5"), "a measurement.*list the classes with classes=")
    source = find(make(root, {"sizes.json": ["1.5", "0.5"]}), classes="sizes.json")
    assert names_of(source) == ["0.5", "1.5"]


def test_a_list_of_ids_may_repeat_one(root):
    source = find(column(root, "[0, 0, 1]", "[1]"))
    assert label_lists_of(source) == [["0", "1"], ["1"]]
