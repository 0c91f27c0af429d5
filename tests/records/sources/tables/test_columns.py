"""Splits and features."""

import pytest

from shardsmith.records.sources.options import SourceOptions
from shardsmith.records.sources.suggest.tables import unlabelled_rows
from shardsmith.records.sources.tables.cells import typed_cells

from ..helpers import make
from .helpers import advice, find, pictures, table, write_parquet

IMAGES = [f"images/{number}.jpg" for number in range(4)]


def with_column(root, name, cells):
    rows = "".join(f"\n{number}.jpg,cat,{cell}" for number, cell in enumerate(cells.split()))
    return table(root, f"image,label,{name}{rows}", images=IMAGES)


def splits_of(source):
    return " ".join(example.split for example in source.examples)


@pytest.mark.parametrize(
    ("name", "cells", "splits"),
    [
        ("is_valid", "False True False False", "train eval train train"),
        ("is_valid", "0 1 1 0", "train eval eval train"),
        ("is_training_image", "1 0 0 0", "train test test test"),
        ("test", "0 0 0 1", "train train train test"),
        ("partition", "0 0 1 2", "train train eval test"),
        ("split", "train holdout val test", "train holdout eval test"),
    ],
)
def test_a_column_gives_the_splits(root, name, cells, splits):
    source = find(with_column(root, name, cells))
    assert (splits_of(source), source.column_types) == (splits, {})


@pytest.mark.parametrize(("name", "cells"), [("split", "1 2 3 4"), ("is_valid", "1 1 1 0")])
def test_numbers_that_follow_no_convention_are_asked_about(root, name, cells):
    (as_folds,) = advice(with_column(root, name, cells), "is for training")
    assert find(root, **as_folds).column_types == {name: int}
    assert find(with_column(root, "renamed", cells)).column_types == {"renamed": int}


def test_numbered_splits_beside_masks_are_asked_about(root):
    table(root, "image,split\n0,1\n1,2", "splits.csv", IMAGES)
    (choice,) = advice(
        make(root, [f"masks/{number}.png" for number in range(4)]), "is for training"
    )
    assert len(find(root, **choice).examples) == len(find(root, layout="pairs").examples) == 4


def test_another_table_gives_the_splits(root):
    make(with_column(root, "age", "1 2 3 4"), {"parts.csv": "image,is_valid\n0,0\n1,1\n2,0\n3,0"})
    assert splits_of(find(root)) == "train eval train train"


@pytest.mark.parametrize(
    ("text", "splits"),
    [
        ("image,split\n1.jpg,train\n2.jpg,val", "train eval"),
        ("path,noisy_0,noisy_5,is_valid\ncat/1.jpg,cat,dog,0\ndog/2.jpg,dog,dog,1", "train eval"),
        ("image,width,height,sharpness\n1.jpg,20,10,0.5\n2.jpg,20,10,0.7", "train train"),
    ],
)
def test_a_table_that_annotates_nothing_leaves_class_folders_alone(root, text, splits):
    source = find(table(root, text, "notes.csv", ["cat/1.jpg", "dog/2.jpg"]))
    assert (source.classes.names, splits_of(source)) == (("cat", "dog"), splits)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,200.5", "3", "1,500", ""], [1200.5, 3.0, 1500.0, None]),
        (["1.200,5", "0,25", "1.500"], [1200.5, 0.25, 1500.0]),
        (["1\xa0200,5", "3"], [1200.5, 3.0]),
        (["1,200,000", "7"], [1200000, 7]),
        (["1,5", "2,250"], [1.5, 2.25]),
        (["1.500", "2"], [1.5, 2.0]),
        (["1,2,3", "4"], ["1,2,3", "4"]),
        (["192.168.100.200", "1.5"], ["192.168.100.200", "1.5"]),
    ],
)
def test_numbers_however_they_are_spelt(cells, values):
    assert repr(typed_cells(cells, "a.csv")) == repr(values)


def test_rows_as_they_stand(root):
    table(root, "image,label,age\n1.jpg,a,3\nlost.jpg,b,\n1.jpg,c,5", images=IMAGES)
    rows = unlabelled_rows(str(root / "labels.csv"), SourceOptions())
    assert [(row.id, row.columns["age"], bool(row.fault)) for row in rows] == [
        ("images/1.jpg", 3, False),
        ("lost.jpg", None, True),
        ("images/1.jpg", 5, False),
    ]
    write_parquet(root / "rows.parquet", {"image": pictures("a", "b"), "age": [1.5, 2]})
    rows = unlabelled_rows(str(root / "rows.parquet"), SourceOptions())
    assert [(row.id, row.columns) for row in rows] == [
        ("a.jpg", {"age": 1.5}),
        ("b.jpg", {"age": 2}),
    ]
