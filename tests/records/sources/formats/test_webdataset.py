import json

import pytest

from shardsmith.records import ShardsmithError

from ..files.test_archives import packed
from ..helpers import encoded, find, labels_of, make, photo, stripes

SHARDS = {"train-000000": (0, 1), "train-000001": (2, 3), "validation-000000": (4, 5)}
MASK = encoded(stripes(0, 1))


def shards(root, members, kind="tar"):
    """`members` gives what a sample has beside its photo."""
    for name, numbers in SHARDS.items():
        files = {
            f"s{n}.{key}": data if isinstance(data, bytes) else json.dumps(data).encode()
            for n in numbers
            for key, data in {"jpg": photo(n), **members(n)}.items()
        }
        make(root, {f"{name}.{kind}": packed(kind, files)})
    return root


@pytest.mark.parametrize("kind", ["tar", "tar.gz"])
@pytest.mark.parametrize(
    "members",
    [
        lambda n: {"cls": n % 2},
        lambda n: {"json": {"label": n % 2}},
        lambda n: {"txt": b"%d\n" % (n % 2)},
        lambda n: {"cls": n % 2, "json": {"label": 7}},
    ],
)
def test_labels_and_splits(root, members, kind):
    assert labels_of(find(shards(root, members, kind))) == {
        f"{name}/s{n}.jpg": ("train" if n < 4 else "eval", str(n % 2))
        for name, numbers in SHARDS.items()
        for n in numbers
    }


def test_one_shard_as_the_source(root):
    shards(root, lambda n: {"cls": n % 2})
    source = find(root / "validation-000000.tar")
    assert labels_of(source) == {"s4.jpg": ("eval", "0"), "s5.jpg": ("eval", "1")}


def test_captions_and_other_fields_become_features_and_shards_no_classes(root):
    source = find(shards(root, lambda n: {"txt": b"a photo", "json": {"width": n, "tag": [1]}}))
    assert source.task is None
    assert source.examples[1].columns == {"txt": "a photo", "source_width": 1, "tag": "[1]"}
    assert find(root, label_column="width").classes.names == tuple("012345")
    assert find(shards(root, lambda n: {})).task is None


@pytest.mark.parametrize("key", ["mask.png", "seg.png", "png"])
def test_masks(root, key):
    example = find(shards(root, lambda n: {key: MASK})).examples[0]
    assert (example.id, example.mask.path) == ("train-000000/s0.jpg", f"train-000000/s0.{key}")


def test_several_labels(root):
    source = find(shards(root, lambda n: {"json": {"labels": ["a", "b"][: n % 3]}}))
    assert [example.labels for example in source.examples] == [[], [0], [0, 1]] * 2


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (lambda n: {"cls": 0} if n else {}, "s0.jpg: has no label"),
        (lambda n: {"json": {"label": 0} if n else b"{"}, "s0.json is malformed"),
        (lambda n: {"cls": 0, "left.jpg": photo(n)}, "image_column="),
        (lambda n: {"json": {"label": 0, "bbox": [1, 2, 3, 4]}}, "seem to annotate"),
    ],
)
def test_refusals(root, members, message):
    with pytest.raises(ShardsmithError, match=message):
        find(shards(root, members))


def test_an_archive_for_each_class_is_not_a_set_of_shards(root):
    for name in ("n01440764", "n01443537"):
        make(root, {f"{name}.tar": packed("tar", {f"{name}_1.JPEG": photo(name)})})
    assert find(root).classes.names == ("n01440764", "n01443537")


def test_a_split_of_another_name_does_not_join_train(root):
    shards(root, lambda n: {"cls": n % 2})
    (root / "train-000001.tar").rename(root / "unseen-000000.tar")
    assert {example.split for example in find(root).examples} == {"train", "eval", "unseen"}


def test_a_table_in_a_tar_is_not_taken_for_shards(root):
    files = {"a.jpg": photo(0), "b.jpg": photo(1), "meta.csv": b"file,dx\na.jpg,x\nb.jpg,y"}
    make(root, {"set.tar": packed("tar", files)})
    assert find(root / "set.tar", label_column="dx").classes.names == ("x", "y")
