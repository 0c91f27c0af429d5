"""Which id each label gets."""

import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.classes import name_labels
from shardsmith.records.sources.formats.markup import Findings
from shardsmith.records.targets.classes import Classes, Index, Name
from shardsmith.records.targets.example import Example

from .helpers import converted, find, labels_of, make

BOX = "0.5 0.5 0.2 0.2"


def names_in(source):
    return [[source.classes.names[i] for i in each.each_label()] for each in source.examples]


def test_an_index_is_a_position_and_a_numeral_is_a_name():
    dice = Classes.of("123456")
    assert (dice.id_of(Index(1)), dice.id_of(Name("1"))) == (1, 0)
    assert dice.extended(Classes.of("729")).names == tuple("12345679")
    with pytest.raises(ShardsmithError, match="'0', which is not among the 6"):
        dice.id_of(Name("0"))


def yolo(root, names, ids):
    make(root, [f"images/{n}.jpg" for n in range(len(ids))])
    make(root, {f"labels/{n}.txt": f"{i} {BOX}\n" for n, i in enumerate(ids)})
    return make(root, {"data.yaml": f"names: {names}\n"})


def test_yolo_names_that_are_numerals(root):
    assert names_in(find(yolo(root, list("123456"), [1, 0, 5]))) == [["2"], ["1"], ["6"]]


@pytest.mark.parametrize(("given", "names"), [("dog\ncat\n", "cat"), ("puss\npup\n", "puss")])
def test_a_given_list_reorders_the_same_names_and_replaces_others(given, names):
    findings = Findings([Example("a", label=Index(0))], classes=Classes.of(["cat", "dog"]))
    name_labels(findings, Classes.of(given.split()))
    assert findings.examples[0].label == Name(names)


def test_a_later_spans_own_list_moves_no_id(root):
    yolo(root / "1", ["cat", "dog"], [0])
    source = find(yolo(root / "2", ["fox", "cat"], [1, 0]).parent / "{SPAN}")
    assert (source.classes.names, names_in(source)) == (("cat", "dog", "fox"), [["cat"], ["fox"]])


def test_a_second_span_keeps_the_order_of_numbered_folders(root):
    make(root, [f"{span}/{name}/{span}.jpg" for span in (0, 1) for name in (1, 2, 10)])
    make(root, ["1/3/1.jpg"])
    assert find(root / "{SPAN}").classes.names == ("1", "2", "10", "3")


@pytest.mark.parametrize(
    ("listed", "names"),
    [("a\nb\nc\n", ["b", "c"]), ("2\n1\n", ["1", "2"]), ("id,name\n1,a\n2,b\n", ["a", "b"])],
)
def test_numbered_folders_index_a_list_unless_it_names_them(root, listed, names):
    make(make(root, ["01/a.jpg", "2/b.jpg"]), {"mine.txt": listed})
    source = find(root, classes="mine.txt")
    assert [name for _, name in labels_of(source).values()] == names
    assert "0" not in source.classes.names


def test_the_doubt_is_settled_for_all_labels_at_once(root):
    make(make(root, ["0/a.jpg", "1/b.jpg"]), {"mine.txt": "1\n2\n"})
    with pytest.raises(ShardsmithError, match=r"0/a\.jpg: has the class '0'"):
        find(root, classes="mine.txt")


@pytest.mark.parametrize(
    ("labels", "classes"),
    [((0, 3), ("0", "1", "2", "3")), ((60001, 10023), ("10023", "60001")), ((5, "9" * 5000), None)],
    ids=["ids", "codes", "endless"],
)
def test_numbers_in_a_table(root, labels, classes):
    table = "image,label\n" + "".join(f"{n}.jpg,{label}\n" for n, label in enumerate(labels))
    source = find(make(root, {"0.jpg": None, "1.jpg": None, "labels.csv": table}))
    assert source.classes.names == (classes or tuple(map(str, labels)))
    assert names_in(source) == [[str(label)] for label in labels]


def test_a_class_map_renames_merges_and_drops(root):
    make(root, [f"{name}/{name}.jpg" for name in ("Cat", "cat", "dog", "junk")])
    make(root, {"map.txt": "Cat,pet\ncat,pet\njunk,\n", "typo.txt": "dgo,pet\n"})
    manifest, rows = converted(root, class_map="map.txt")
    assert manifest.classes == ("pet", "dog")
    assert {key[:3]: row["label"] for key, row in rows.items()} == {"Cat": 0, "cat": 0, "dog": 1}
    assert [manifest.notes[key] for key in ("found", "read", "skipped")] == [4, 3, 1]
    with pytest.raises(ShardsmithError, match="renames 'dgo'"):
        find(root, class_map="typo.txt")


def test_a_class_map_drops_boxes_and_keeps_their_images(root):
    make(yolo(root, ["cat", "dog"], [0, 1]), {"map.txt": "cat,\n"})
    assert names_in(find(root, class_map="map.txt")) == [[], ["dog"]]
