"""Generated tables and Parquet files, and ways to look at how they were read."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardsmith.records import ShardsmithError

from .. import helpers
from ..helpers import HEIGHT, WIDTH, make, photo

IMAGES = ["images/a.jpg", "images/b.jpg"]


def find(root, **options):
    """The source, once its plan is shown to give the same examples and the same plan again."""
    source = helpers.find(root, **options)
    again = helpers.find(source.uri, **source.plan.keywords())
    assert (again.plan, again.examples) == (source.plan, source.examples)
    return source


def table(root, text, name="labels.csv", images=IMAGES):
    """Writes text, or a list of rows as JSON Lines, beside the images."""
    if isinstance(text, list):
        name, text = "metadata.jsonl", "\n".join(map(json.dumps, text))
    return make(make(root, images), {name: text})


def write_parquet(path, columns, features=None):
    metadata = {"huggingface": json.dumps({"info": {"features": features or {}}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata=metadata), path, row_group_size=2)


def cells(contents, names=None):
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    pairs = zip(contents, names or [None] * len(contents), strict=True)
    return pa.array([{"bytes": data, "path": name} for data, name in pairs], kind)


def pictures(*stems):
    return cells([*map(photo, stems)], [f"{stem}.jpg" for stem in stems])


def class_label(*names):
    return {"_type": "ClassLabel", "names": names}


def stem(example):
    return example.id.rpartition("/")[2].partition(".")[0]


def boxes_of(source):
    """By stem: each box's class, and xmin, ymin, xmax and ymax in pixels."""
    found = {}
    for example in source.examples:
        height, width = example.frame or (HEIGHT, WIDTH)
        scales = (WIDTH / width, HEIGHT / height) * 2
        found[stem(example)] = [
            (
                source.classes.names[label],
                *(round(n * s, 3) for n, s in zip(box, scales, strict=True)),
            )
            for label, *box, _ in example.boxes
        ]
    return found


def label_lists_of(source):
    assert source.task == "multilabel"
    return [sorted(source.classes.names[i] for i in each.labels) for each in source.examples]


def advice(root, message, **options):
    """The options that a refusal suggests, each as keyword arguments."""
    with pytest.raises(ShardsmithError, match=message) as caught:
        find(root, **options)
    text = str(caught.value)
    return [{key: value} for key, value in re.findall(r"(\w+)='(.*?)'", text) if key != "on_error"]


def said(source):
    return "\n".join(source.describe())
