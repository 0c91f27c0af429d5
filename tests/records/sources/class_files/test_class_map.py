import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.class_files.class_map import parse_class_map, read_class_map
from shardsmith.records.sources.files.tree import Tree

from ..helpers import make

PLAIN = "cat,pet\nguinea pig,pet\nblur,\n"
RENAMED = {"cat": "pet", "guinea pig": "pet", "blur": None}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffOld Name,New Name\r\n" + PLAIN.replace("\n", "\r\n"),
        "# merged, for the demo\r" + PLAIN.replace("\n", "\r"),
        "Our merges\n\nfrom;to\n" + PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " -> "),
        PLAIN.replace("\n", ",,\n,,,\n") + "cat,pet",
        '"cat", "pet"\n"guinea pig","pet"\n"blur",""',
        "note,new,old\nsmall,pet,cat\n,pet,guinea pig\nuseless,,blur",
    ],
)
def test_a_class_map_however_it_was_saved(root, text):
    assert read_class_map(Tree(str(make(root, {"map.csv": text}))), "map.csv") == RENAMED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "cat,", "line 4: 'cat' already has another new name"),
        (PLAIN + "dog", "line 4: 'dog' is not an old and a new name"),
        (PLAIN + "a,b,c", "line 4"),
        (PLAIN + ",pet", "line 4"),
        ("cat\ndog", "line 1"),
        ("old,new\n", "renames no classes"),
    ],
)
def test_refusals_name_the_line(text, message):
    with pytest.raises(ShardsmithError, match=message):
        parse_class_map(text, "map.csv")
