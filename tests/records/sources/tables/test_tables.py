"""Tables that name image files."""

import json

import numpy as np
import pytest

from shardsmith.records import ShardsmithError

from ..helpers import converted, labels_of, make, stripes
from .helpers import find

PLAIN = "file,label,split,age\nimg/a.jpg,cat,train,1.5\nimg/b.jpg,dog,val,0\n"
IMAGES = ["img/a.jpg", "img/b.jpg"]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", ";").replace("1.5", "1,5"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("file,label,split", "File Name,LABEL,Split").replace("val", "VAL"),
        PLAIN.replace("\n", "\n\n,,,\n"),
        PLAIN.replace("\n", ",,\n"),
        "Pets of 2024\n\n" + PLAIN,
        "Pets,2024,,\n" + PLAIN,
        PLAIN.replace("img/", "img\\"),
        PLAIN.replace("img/", "/home/someone/pets/img/"),
        PLAIN.replace("img/", "").replace(".jpg", ""),
        PLAIN.replace("a.jpg", "A.JPG"),
        ",file,label,split,age\n0,img/a.jpg,cat,train,1.5\n1,img/b.jpg,dog,val,0\n",
    ],
)
def test_a_manifest_however_it_was_saved(root, text):
    source = find(make(make(root, IMAGES), {"pets.csv": text}))
    assert labels_of(source) == {"img/a.jpg": ("train", "cat"), "img/b.jpg": ("eval", "dog")}
    assert [example.columns for example in source.examples] == [{"age": 1.5}, {"age": 0.0}]


def test_other_columns_become_features(root):
    text = (
        "image,label,id,count,weight,zip,note\na.jpg,0,7,0,,01234,=1+1\nb.jpg,2,8,3,2.5,99999,x\n"
    )
    manifest, rows = converted(make(make(root, IMAGES), {"m.csv": text}))
    first, second = rows["img/a.jpg"], rows["img/b.jpg"]
    assert manifest.classes == ("0", "1", "2") and second["label"] == 2
    assert [first[k] for k in ("source_id", "count", "zip", "note")] == [7, 0, b"01234", b"=1+1"]
    assert (first["weight"].tolist(), second["weight"].tolist()) == ([], [2.5])


def test_json_lines_with_masks(root):
    lines = [
        {"image": f"img/{name}.jpg", "mask": f"m/{name}.png", "night": name == "a", "tags": [name]}
        for name in "ab"
    ]
    make(root, {"m/a.png": stripes(0, 2), "m/b.png": None})
    make(make(root, IMAGES), {"m.jsonl": "\n".join(map(json.dumps, lines))})
    row = converted(root / "m.jsonl")[1]["img/a.jpg"]
    assert np.array_equal(row["mask"], stripes(0, 2))
    assert (row["night"], row["tags"]) == (1, b'["a"]')


def test_competition_with_bare_ids_and_withheld_answers(root):
    make(root, ["train_images/0.jpg", "train_images/1.jpg", "test_images/0.jpg"])
    tables = {"train": "id_code,diagnosis\n0,1\n1,0\n", "test": "id_code\n0\n"}
    tables["sample_submission"] = "id_code,diagnosis\n0,0\n"
    source = find(make(root, {f"{name}.csv": text for name, text in tables.items()}))
    assert labels_of(source) == {
        "train_images/0.jpg": ("train", "1"),
        "train_images/1.jpg": ("train", "0"),
    }


def test_imagefolder_metadata_in_each_split(root):
    for split, label in [("train", "a"), ("validation", "b")]:
        make(
            root,
            {f"{split}/1.jpg": None, f"{split}/metadata.csv": f"file_name,label\n1.jpg,{label}"},
        )
    assert labels_of(find(root)) == {
        "train/1.jpg": ("train", "a"),
        "validation/1.jpg": ("eval", "b"),
    }


def test_an_unusual_label_column_is_asked_for_rather_than_guessed(root):
    make(root, ["part_1/x.jpg", "part_2/y.jpg"])
    make(root, {"meta.csv": "lesion_id,image_id,dx\nL1,x,mel\nL1,y,nv\n"})
    with pytest.raises(ShardsmithError, match="layout='table' or layout='folders'"):
        find(root)
    assert find(root, label_column="DX").classes.names == ("mel", "nv")


def test_a_table_for_training_is_not_read_without_its_labels(root):
    make(root, ["a.jpg", "b.jpg", "c.jpg"])
    make(root, {"train.csv": "Image,Id\na.jpg,w_1\nb.jpg,w_2\nc.jpg,w_1\n"})
    assert find(root).classes.names == ("w_1", "w_2")
    assert find(root, label_column="none").column_types == {"Id": str}
    make(root, {"train.csv": "Image,age\na.jpg,31\nb.jpg,7\nc.jpg,31\n"})
    assert find(root).column_types == {"age": int}


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("suffix", "<loc0001>" * 4 + " cat"),
        ("bounds", "(1, 2, 8, 9)"),
        ("geometry", [[1, 2], [8, 2], [8, 9]]),
    ],
)
def test_objects_in_a_form_that_is_not_read_stop_the_run(root, column, cell):
    row = {"image": "a.jpg", "class": "cat", column: cell}
    with pytest.raises(ShardsmithError, match=f"describes objects .the column '{column}'"):
        find(make(make(root, IMAGES), {"m.jsonl": row}))
    make(root, {"m.jsonl": row | {column: [8.5417, 47.3769, 8.5521, 47.3812]}})
    assert find(root).task == "classification"


def test_corners_called_top_and_bottom(root):
    text = "image,label,top_x,top_y,bottom_x,bottom_y\na.jpg,cat,1,2,8,9"
    assert find(make(root, {"a.jpg": None, "m.csv": text})).examples[0].boxes[0][1:5] == (
        1,
        2,
        8,
        9,
    )


def test_a_few_boxes_do_not_hide_the_labels_of_all_images(root):
    names = [f"{n}.jpg" for n in range(4)]
    files = {
        "entries.csv": "Image,Finding Labels\n" + "".join(f"{n},Hernia|Mass\n" for n in names),
        "boxes.csv": "Image,Finding Label,xmin,ymin,xmax,ymax\n0.jpg,Mass,1,2,3,4\n",
        "train_val_list.txt": "\n".join(names[:3]),
        "test_list.txt": names[3],
    }
    examples = find(make(make(root, names), files)).examples
    assert [each.labels for each in examples] == [[0, 1]] * 4
    assert [each.id for each in examples if each.split == "test"] == ["3.jpg"]
    assert find(root, task="detection").classes.names == ("Mass",)


def test_no_header(root):
    source = find(make(make(root, IMAGES), {"labels.csv": "a.jpg,cat\nb.jpg,dog\n"}))
    assert source.classes.names == ("cat", "dog")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("b.jpg", "c.jpg"), "img/c.jpg: is not among the images"),
        (PLAIN.replace("img/b", "other/b"), "other/b.jpg: is not among the images"),
        (PLAIN.replace("dog", ""), "nothing under 'label'; fill it in (m.csv, line 3)"),
        (PLAIN.replace("dog", "Cat"), "differ only in letter case"),
        (PLAIN.replace("dog", "dog,brown"), "more cells than the header"),
        (PLAIN.replace("dog", '"dog'), "quotation marks"),
        (PLAIN.replace("val", ""), "has the split ''"),
        (PLAIN + "img/a.jpg,dog,train,1", "is also on line 2"),
        (PLAIN.replace("1.5", '"1,500"'), "decimal mark"),
        (PLAIN.replace("age", "label"), "2 columns called 'label'"),
        (PLAIN.replace("label", "class").replace("age", "target"), "label_column="),
        (PLAIN.replace("dog", "é").encode("latin-1"), "not UTF-8"),
    ],
)
def test_bad_manifests_name_the_cause(root, text, message):
    with pytest.raises(ShardsmithError) as caught:
        find(make(make(root, IMAGES), {"m.csv": text}))
    assert message in str(caught.value)


def test_an_unusual_image_column_is_named(root):
    make(make(root, IMAGES), {"m.csv": "scan,label\na,cat\nb,dog"})
    with pytest.raises(ShardsmithError, match=r"none of its columns.*image_column="):
        find(root / "m.csv")
    assert find(root / "m.csv", image_column="scan").classes.names == ("cat", "dog")


def test_of_two_mask_columns_one_is_chosen(root):
    make(root, [*IMAGES, "one/a.png", "two/a.png"])
    make(root, {"m.csv": "image,mask,gt\nimg/a.jpg,one/a.png,two/a.png"})
    with pytest.raises(ShardsmithError, match="as with label_column='mask'"):
        find(root, layout="table")
    assert find(root, label_column="mask").examples[0].mask.path == "one/a.png"
