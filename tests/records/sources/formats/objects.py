"""Ways to look at the objects that a layout found, and to follow what a refusal suggests."""

import re

import pytest

from shardsmith.records import ShardsmithError

from ..helpers import HEIGHT, WIDTH, find


def boxes_of(source):
    """By image, each (class, xmin, ymin, xmax, ymax) in pixels of a helper's photo."""
    found = {}
    for example in source.examples:
        height, width = example.frame or (HEIGHT, WIDTH)
        scales = [WIDTH / width, HEIGHT / height] * 2
        found[example.id] = [
            (
                source.classes.names[box.label],
                *(round(value * scale, 2) for value, scale in zip(box[1:5], scales, strict=True)),
            )
            for box in example.boxes
        ]
    return found


def ignored_of(source):
    return [box.ignored for example in source.examples for box in example.boxes]


def splits_of(source):
    return {example.id: example.split for example in source.examples}


def said(source):
    return "\n".join(source.describe())


def refusal(root, **options):
    with pytest.raises(ShardsmithError) as caught:
        find(root, **options)
    return str(caught.value)


def suggested(root, name, **options):
    """The values that the refusal of a source offers for one option."""
    values = re.findall(rf"\b{name}='(.*?)'", refusal(root, **options))
    assert values
    return values
