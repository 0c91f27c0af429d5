import pytest

from shardsmith.records import ShardsmithError

from ..helpers import find, make

FOLDERS = dict.fromkeys(["cat/1.jpg", "dog/2.jpg"])
YOLO = {"1.jpg": None, "1.txt": "1 .5 .5 .2 .2"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [("dog\ncat\ndog", "lists 'dog' twice"), ("id,name", "names no"), ("dog\nkat", "lacks 'cat'")],
)
def test_a_list_that_names_do_not_need_is_passed_over_aloud(root, text, reason):
    source = find(make(root, {**FOLDERS, "classes.txt": text}))
    assert source.classes.names == ("cat", "dog")
    assert f"classes.txt {reason}" in "\n".join(source.describe())


def test_a_broken_list_stops_ids(root):
    with pytest.raises(ShardsmithError, match=r"classes\.txt names no classes"):
        find(make(root, {**YOLO, "classes.txt": "id,name\n"}))


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"data.yaml": "nc: 2\rnames: [cat, dog]\r"}, ("cat", "dog")),
        ({"data.yaml": "nc: 4"}, ("0", "1", "2", "3")),
        ({"data.yaml": "nc: 2", "classes.txt": "cat\ndog"}, ("cat", "dog")),
        ({"model.yaml": "nc: 80\nbackbone: []"}, ("0", "1")),
    ],
)
def test_what_yaml_says_of_classes(root, files, names):
    assert find(make(root, YOLO | files)).classes.names == names


def test_of_two_lists_one_is_chosen(root):
    make(root, {**FOLDERS, "classes.txt": "dog\ncat", "labels.txt": "cat\ndog"})
    with pytest.raises(ShardsmithError, match=r"as with classes='classes\.txt'"):
        find(root)
    assert find(root, classes="classes.txt").classes.names == ("dog", "cat")


def test_a_list_numbered_from_one_gains_no_class(root):
    source = find(make(root, {**FOLDERS, "classes.txt": "1 dog\n2 cat"}))
    assert (source.classes.names, source.examples[0].label) == (("dog", "cat"), 1)


def test_lists_that_differ_only_in_letter_case_agree(root):
    lists = {"meta/classes.txt": "pie\ncake", "meta/labels.txt": "Pie\nCake"}
    assert find(make(make(root, ["cake/1.jpg", "pie/2.jpg"]), lists)).classes.names == (
        "pie",
        "cake",
    )
