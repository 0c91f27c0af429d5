"""CVAT's XML."""

import numpy as np
import pytest

from ..helpers import converted, find, labels_of, make
from .objects import boxes_of, refusal, said, splits_of

BOX = '<box label="dog" xtl="2" ytl="1" xbr="10" ybr="5"/>'
MASK = '<mask label="cat" rle="1, 2, 1, 1, 1" left="4" top="3" width="3" height="2"/>'


def image(name, *elements, subset="default"):
    return (
        f'<image name="{name}" subset="{subset}" width="20" height="10">{"".join(elements)}</image>'
    )


def cvat(*parts, labels="<label><name>dog</name></label>", meta=""):
    meta = f"<meta><job><labels>{labels}</labels>{meta}</job></meta>"
    start = '<?xml version="1.0"?>\n<annotations>\n<version>1.1</version>'
    return f"{start}{meta}{''.join(parts)}</annotations>"


def test_each_kind_of_shape_gives_its_box_and_classes_keep_their_order(root):
    elements = [
        '<box label="dog" xtl="6" ytl="4" xbr="14" ybr="6" rotation="90"/>',
        '<ellipse label="dog" cx="10" cy="5" rx="4" ry="2" rotation="90.0"/>',
        '<polygon label="dog" points="1,1;5,2;3,7" group_id="2"/>',
        '<polygon label="dog" points="8,8;9,8;9,9" group_id="2"/>',
        MASK,
        '<polyline label="lane" points="1,1;2,2"/><tag label="sunny"/>',
        '<skeleton label="body"><points label="knee" points="1,1"/></skeleton>',
    ]
    names = ["zebra", "dog", "lane", "cat", "sunny"]
    labels = "".join(f"<label><name>{name}</name><type>any</type></label>" for name in names)
    labels += "<label><name>knee</name><parent>body</parent></label>"
    content = cvat(image("a/1.jpg", *elements), image("2.jpg"), image("gone.jpg"), labels=labels)
    source = find(
        make(make(root, ["images/a/1.jpg", "images/2.jpg"]), {"annotations.xml": content})
    )
    assert source.classes.names == ("zebra", "dog", "cat")
    assert boxes_of(source) == {
        "images/a/1.jpg": [
            ("dog", 9, 1, 11, 9),
            ("dog", 8, 1, 12, 9),
            ("dog", 1, 1, 9, 9),
            ("cat", 5, 3, 7, 5),
        ],
        "images/2.jpg": [],
    }
    assert "Not stored: polylines (1), skeletons (1), tags (1)" in said(source)


def test_masks_are_drawn_in_z_order(root):
    front = MASK.replace("/>", ' z_order="1"/>')
    make(root, {"1.jpg": None, "annotations.xml": cvat(image("1.jpg", front, BOX))})
    manifest, rows = converted(root, task="segmentation")
    expected = np.zeros((10, 20))
    expected[1:5, 2:10], expected[3, 5:7], expected[4, 5] = 1, 2, 2
    assert manifest.classes == ("background", "dog", "cat")
    assert np.array_equal(rows["1.jpg"]["mask"], expected)


def test_subsets_are_splits_and_tags_are_labels(root):
    tags = {"Train": "cat", "Validation": "dog"}
    images = [image("1.jpg", BOX, f'<tag label="{tags[each]}"/>', subset=each) for each in tags]
    make(root, [f"images/{subset}/1.jpg" for subset in (*tags, "Test")])
    make(root, {"annotations.xml": cvat(*images, image("1.jpg", subset="Test"))})
    assert list(splits_of(find(root)).values()) == ["train", "eval"]
    assert labels_of(find(root, task="classification")) == {
        "images/Train/1.jpg": ("train", "cat"),
        "images/Validation/1.jpg": ("eval", "dog"),
    }


def test_tracks_of_a_video(root):
    places = [(0, 0, 2), (1, 0, 4), (2, 1, 6)]
    boxes = "".join(
        f'<box frame="{frame}" outside="{outside}" xtl="{x}" ytl="1" xbr="10" ybr="5"/>'
        for frame, outside, x in places
    )
    size = "<original_size><width>20</width><height>10</height></original_size>"
    make(root, [f"images/frame_00000{frame}.PNG" for frame in range(4)])
    make(root, {"annotations.xml": cvat(f'<track id="0" label="dog">{boxes}</track>', meta=size)})
    found = list(boxes_of(find(root)).values())
    assert found == [[("dog", 2, 1, 10, 5)], [("dog", 4, 1, 10, 5)], [], []]


@pytest.mark.parametrize(
    ("element", "message"),
    [
        (BOX.replace('xtl="2"', ""), "an entry lacks 'xtl'"),
        (BOX[:-3], "annotations.xml is malformed"),
        (MASK.replace("1, 2,", "1, 99999999999,"), "runs do not fit"),
        (MASK.replace('width="3"', 'width="999999999"'), "a mask must have 1 to"),
    ],
)
def test_bad_elements_are_named(root, element, message):
    make(root, {"1.jpg": None, "annotations.xml": cvat(image("1.jpg", element))})
    assert message in refusal(root)


def test_a_project_of_several_videos(root):
    """Task 2 goes on from task 1's last frame; task 3 starts again, in another subset."""
    tasks = {1: ("Train", 1, 20), 2: ("Train", 2, 40), 3: ("Validation", 1, 20)}
    meta = "".join(
        f"<task><id>{task}</id><subset>{subset}</subset><original_size><width>{width}</width>"
        f"<height>{width // 2}</height></original_size></task>"
        for task, (subset, _, width) in tasks.items()
    )
    tracks = [
        f'<track label="dog" task_id="{task}" subset="{subset}">'
        + (MASK if task == 1 else BOX).replace('label="cat"', "").replace("/>", f' frame="{n}"/>')
        + "</track>"
        for task, (subset, n, _) in tasks.items()
    ]
    frames = {"Train": 3, "Validation": 2}
    make(root, [f"images/{s}/frame_00000{n}.PNG" for s in frames for n in range(frames[s])])
    source = find(make(root, {"annotations.xml": cvat(*tracks, meta=f"<tasks>{meta}</tasks>")}))
    assert list(splits_of(source).values()) == ["train"] * 3 + ["eval"] * 2
    boxes = [[box[1:] for box in each] for each in boxes_of(source).values()]
    assert boxes == [[], [(5, 3, 7, 5)], [(1, 0.5, 5, 2.5)], [], [(2, 1, 10, 5)]]


def test_a_subset_that_names_no_split_joins_train(root):
    subsets = {"batch1": "train", "day two": "train", "my_val": "eval", "Test": "test"}
    make(root, [f"images/{subset}/1.jpg" for subset in subsets])
    make(root, {"annotations.xml": cvat(*(image("1.jpg", BOX, subset=s) for s in subsets))})
    assert list(splits_of(find(root)).values()) == list(subsets.values())


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig"])
def test_the_parser_finds_the_encoding(root, encoding):
    content = cvat(image("é.jpg", BOX.replace("dog", "bébé"))).encode(encoding)
    source = find(make(root, {"e\u0301.jpg": None, "annotations.xml": content}))
    assert boxes_of(source) == {"e\u0301.jpg": [("bébé", 2, 1, 10, 5)]}
