"""Generated look-alikes of the tables of boxes that tools and competitions publish."""

import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.tables.reading import TableReader

from .. import helpers
from ..helpers import converted, make
from .helpers import IMAGES, advice, boxes_of, find, said, stem, table

BOXES = {"a": [("bolt", 10, 0, 20, 4), ("nut", 0, 5, 5, 10)], "b": [("nut", 2, 1, 8, 4)]}
CLASSLESS = {key: [("object", *box[1:]) for box in boxes] for key, boxes in BOXES.items()}
CORNERS = "file,class,xmin,ymin,xmax,ymax\na.jpg,bolt,10,0,20,4\n"


def lines(header, form):
    rows = [header] if header else []
    for key, boxes in BOXES.items():
        for name, x0, y0, x1, y1 in boxes:
            pixels = dict(x0=x0, x1=x1, w=x1 - x0, cx=(x0 + x1) / 2)
            pixels |= dict(y0=y0, y1=y1, h=y1 - y0, cy=(y0 + y1) / 2)
            shares = {
                k.upper(): v / (20 if "x" in k or k == "w" else 10) for k, v in pixels.items()
            }
            rows.append(form.format(s=key, c=name, **pixels, **shares))
    return "\n".join(rows)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        (
            "filename,width,height,class,xmin,ymin,xmax,ymax",
            "{s}.jpg,20,10,{c},{x0},{y0},{x1},{y1}",
        ),
        ("", "{s}.jpg,20,10,{c},{x0},{y0},{x1},{y1}"),
        ("", "images/{s}.jpg,{x0},{y0},{x1},{y1},{c}"),
        ("", "{c},{x0},{y0},{w},{h},{s}.jpg,20,10"),
        ("", "TRAIN,{s}.jpg,{c},{X0},{Y0},,,{X1},{Y1},,"),
        ("Image;Type;Left;Top;Right;Bottom", "{s}.jpg;{c};{x0},0;{y0},0;{x1},0;{y1},0"),
        ("image,x0,y0,x1,y1,name", "{s},{x0},{y0},{x1},{y1},{c}"),
        ("image,label,x,y,width,height", "{s},{c},{x0},{y0},{w},{h}"),
        ("image,label,x,y,w,h", "{s},{c},{cx},{cy},{w},{h}"),
        ("image,label,x,y,w,h", "{s},{c},{CX},{CY},{W},{H}"),
        ("image,label,x_center,y_center,w,h", "{s},{c},{CX},{CY},{W},{H}"),
        ("image,label,x1,y1,x2,y2,width,height", "{s},{c},{x0},{y0},{x1},{y1},{w},{h}"),
        (
            "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,width,height",
            "{c},{x0},{y0},{w},{h},{s}.jpg,20,10",
        ),
        ("image_id,class_name,class_id,x_min,y_min,x_max,y_max", "{s},{c},7,{x0},{y0},{x1},{y1}"),
        ("image_id,width,height,bbox,label", '{s},20,10,"[{x0}.0, {y0}.0, {w}.0, {h}.0]",{c}'),
        ("image_id,bbox,label", "{s},[{x0} {y0} {x1} {y1}],{c}"),
        ("image_id,box,label", '{s},"({CX}, {CY}, {W}, {H})",{c}'),
    ],
)
def test_a_row_for_each_box(root, header, form):
    source = find(table(root, lines(header, form)))
    assert (boxes_of(source), source.column_types) == (BOXES, {})


def nested(key, shape):
    boxes = [[x0, y0, x1 - x0, y1 - y0] for _, x0, y0, x1, y1 in BOXES[key]]
    names = [box[0] for box in BOXES[key]]
    pairs = list(zip(names, boxes, strict=True))
    sides = ("x", "y", "width", "height")
    return {
        "lists": {"objects": {"bbox": boxes, "categories": names}},
        "structs": {"things": [{"category": name, "bbox": box} for name, box in pairs]},
        "columns": {"bboxes": boxes, "labels": names},
        "sides": {side: [box[i] for box in boxes] for i, side in enumerate(sides)} | {"cls": names},
        "keys": {
            "labels": [{"name": n, "box": dict(zip(sides, b, strict=True))} for n, b in pairs]
        },
    }[shape] | {"file_name": f"images/{key}.jpg"}


@pytest.mark.parametrize("shape", ["lists", "structs", "columns", "sides", "keys"])
def test_a_row_for_each_image(root, shape):
    assert boxes_of(find(table(root, [nested(key, shape) for key in BOXES]))) == BOXES


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        ("BoxesString", "10 0 20 4;0 5 5 10", "2 1 8 4"),
        (
            "annotations",
            "[{'x': 10, 'y': 0, 'w': 10, 'h': 4}, {'x': 0, 'y': 5, 'w': 5, 'h': 5}]",
            "[{'x': 2, 'y': 1, 'width': 6, 'height': 3}]",
        ),
    ],
)
@pytest.mark.parametrize("empty", ["", "[]"])
def test_boxes_without_classes_in_one_cell(root, column, first, second, empty):
    text = f'image,{column},farm\nc,{empty},x\na,"{first}",x\nb,"{second}",y'
    source = find(table(root, text, images=[*IMAGES, "images/c.jpg"]))
    assert (boxes_of(source), source.column_types) == (CLASSLESS | {"c": []}, {"farm": str})


def test_open_images(root):
    text = lines(
        "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsGroupOf",
        "{s},by {c},/m/0{c},1,{X0},{X1},{Y0},{Y1},1,0",
    )
    manifest, rows = converted(table(root, text[:-1] + "1", "train-annotations-bbox.csv"))
    assert manifest.classes == ("/m/0bolt", "/m/0nut")
    first, second = (rows[name] for name in IMAGES)
    assert first["boxes"].ravel().tolist() == pytest.approx([0, 0.5, 0.4, 1, 0.5, 0, 1, 0.25])
    assert (first["box_ignored"].tolist(), second["box_ignored"].tolist()) == ([0, 0], [1])
    assert not {"Source", "Confidence", "IsOccluded"} & first.keys()
    conclusions = said(find(root))
    assert "rows: Source" in conclusions and "stored: Confidence, IsOccluded" in conclusions


def test_an_image_without_rows_has_no_objects_among_those_that_have(root):
    source = find(table(root, CORNERS, images=[*IMAGES, "test/c.jpg"]))
    assert boxes_of(source) == {"a": BOXES["a"][:1], "b": []}
    assert "no row, and so no objects" in said(source)
    assert list(boxes_of(find(make(root, ["images/d.jpg"]), task="detection"))) == ["a"]


def test_a_table_that_lists_empty_images_omits_none(root):
    text = "images/b.jpg,,,,,\nimages/a.jpg,10,0,20,4,bolt"
    source = find(table(root, text, images=[*IMAGES, "images/c.jpg"]))
    assert boxes_of(source) == {"a": BOXES["a"][:1], "b": []}


def test_splits_in_folders_and_withheld_answers(root):
    for split, row in {"train": "bolt,10,0,20,4", "valid": ",,,,", "test": ",,,,"}.items():
        text = CORNERS.replace("bolt,10,0,20,4", row)
        table(root, text, f"{split}/_annotations.csv", [f"{split}/a.jpg"])
    source = find(root)
    assert {e.split: len(e.boxes) for e in source.examples} == {"train": 1, "eval": 0}
    assert len(source.left_out) == 1


def test_a_box_that_fits_several_forms_is_asked_about(root):
    choices = advice(table(root, "image,bbox,label\na,4 2 6 4,x\nb,4 2 6 4,x"), "four numbers are")
    found = [boxes_of(find(root, **choice))["a"][0][1:] for choice in choices]
    assert found == [(4, 2, 10, 6), (4, 2, 6, 4), (1, 0, 7, 4)]


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("image,label,x1,y1,x2,y2", "{s},{c},{X0},{Y0},{X1},{Y1}"),
        ("image,label,bbox", "{s},{c},{x0} {y0} {w} {h}"),
    ],
)
def test_boxes_in_their_usual_form_are_read_once(root, monkeypatch, header, form):
    reads, read = [], TableReader.markups
    monkeypatch.setattr(TableReader, "markups", lambda *args: reads.append(1) or read(*args))
    assert boxes_of(helpers.find(table(root, lines(header, form)))) == BOXES
    assert len(reads) == 1


def test_a_few_bad_boxes_have_no_say(root):
    text = "image,bbox,label\nb,0 0 0 0,x" + "\na,10 0 10 4,x" * 20
    assert boxes_of(find(table(root, text)))["a"][0] == ("x", 10, 0, 20, 4)


def test_box_format_without_boxes_is_refused(root):
    with pytest.raises(ShardsmithError, match="box_format='xyxy' has no effect"):
        find(table(root, "image,label\na,x\nb,y"), box_format="xyxy")


def test_a_column_that_may_be_the_class_is_asked_about(root):
    table(root, lines("image,part,x1,y1,x2,y2", "{s},{c},{x0},{y0},{x1},{y1}"))
    named, nameless = advice(root, "is 'part' the objects' class")
    assert (boxes_of(find(root, **named)), boxes_of(find(root, **nameless))) == (BOXES, CLASSLESS)


def test_corners_that_are_not_read_stop_the_run(root):
    table(root, "image,label,x1,y1,x2,y2,x3,y3,x4,y4\na,x,0,0,4,0,4,4,0,4\nb,y,0,0,4,0,4,4,0,4")
    (choice,) = advice(root, "describes objects")
    assert len(find(root, **choice).column_types) == 8


def test_an_image_whose_name_is_spelt_in_two_ways_keeps_every_box(root):
    source = find(table(root, CORNERS + "images/a.jpg,nut,0,5,5,10\n" * 2))
    assert len(source.examples[0].boxes) == 3


def test_boxes_give_labels_on_request(root):
    table(root, CORNERS + "b.jpg,nut,2,1,8,4")
    assert [each.label for each in find(root, task="classification").examples] == [0, 1]
    assert [each.labels for each in find(root, task="multilabel").examples] == [[0], [1]]


def test_voc_files_beside_a_table_made_from_them(root):
    box = "<xmin>2</xmin><ymin>1</ymin><xmax>8</xmax><ymax>4</ymax>"
    xml = f"<annotation><object><name>nut</name><bndbox>{box}</bndbox></object></annotation>"
    make(table(root, CORNERS), {"annotations/a.xml": xml, "annotations/b.xml": xml})
    assert boxes_of(find(root))["a"] == BOXES["b"]
    assert boxes_of(find(root, layout="table"))["a"] == BOXES["a"][:1]


def test_outlines_give_boxes_or_masks(root):
    objects = [{"label": "bolt", "polygon": [[10, 0], [20, 0], [20, 4], [10, 4]]}]
    table(root, [{"image": "a.jpg", "objects": objects}, {"image": "b.jpg", "objects": []}])
    assert boxes_of(find(root)) == {"a": BOXES["a"][:1], "b": []}
    mask = converted(root, task="segmentation")[1][IMAGES[0]]["mask"]
    assert mask[:4, 10:].all() and mask.sum() == 40


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("b.jpg,nut,2,1,,4", "not four numbers"),
        (f"b.jpg,nut,2,1,{'9' * 5000},4", "not four numbers"),
        ("b.jpg,,2,1,8,4", "nothing under 'class'"),
        ("c.jpg,nut,2,1,8,4\nc.jpg,nut,2,1,8,4", "not among the images"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_spoils_its_own_image(root, row, fault):
    source = find(table(root, CORNERS + row), on_error="skip", max_skipped=1)
    (found,) = source.faults
    assert fault in found.reason and "labels.csv, line 3" in found.reason
    assert "a" in map(stem, source.examples)
