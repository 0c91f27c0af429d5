import itertools
import os

import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.files.file import File
from shardsmith.records.sources.pairing import references

from ..helpers import find, labels_of, make


def test_a_huge_image_is_not_read_to_tell_it_from_a_mask(root, monkeypatch):
    os.truncate(make(root, ["a/1.tif", "b/2.jpg"]) / "a/1.tif", 2**32)
    read, paths = File.read, []
    monkeypatch.setattr(File, "read", lambda file: paths.append(file.path) or read(file))
    assert len(find(root).examples) == 2 and "a/1.tif" not in paths


@pytest.mark.parametrize("count", [2, 12])
def test_folders_that_link_to_each_other(root, count):
    make(root, [f"class{n}/{n}.jpg" for n in range(count)])
    for one, other in itertools.permutations(range(count), 2):
        (root / f"class{one}/to{other}").symlink_to(f"../class{other}")
    with pytest.raises(ShardsmithError, match="link to each other"):
        find(root)


def test_links_that_double_at_every_level(root):
    make(root, ["level40/1.jpg"])
    for level, name in itertools.product(range(40), "ab"):
        (root / f"level{level}").mkdir(exist_ok=True)
        (root / f"level{level}/{name}").symlink_to(f"../level{level + 1}")
    with pytest.raises(ShardsmithError, match="in over 64 ways"):
        find(root)


def test_a_link_to_itself_and_a_file_that_became_a_folder_are_bad_files(root):
    make(root, ["a/1.jpg", "b/2.jpg"])
    (root / "a/self.jpg").symlink_to("self.jpg")
    images = {example.id: example.image for example in find(root).examples}
    (root / "b/2.jpg").unlink()
    (root / "b/2.jpg").mkdir()
    for path in ("a/self.jpg", "b/2.jpg"):
        with pytest.raises(ShardsmithError, match="cannot be read"):
            images[path].read()


def test_frames_of_one_name_are_found_without_a_search(root, monkeypatch):
    frames = {f"v{video:03d}/img/{n}.jpg": f"c{video % 3}" for video in range(200) for n in (1, 2)}
    make(root, {f"frames/{path}": b"x" for path in frames})
    make(root, {"labels.csv": "file,label\n" + "\n".join(map(",".join, frames.items()))})
    lists = {"train.txt": [*frames][:300], "val.txt": [*frames][300:]}
    make(root, {name: "\n".join(paths) for name, paths in lists.items()})
    calls, folded = [], references.folded
    monkeypatch.setattr(references, "folded", lambda text: calls.append(text) or folded(text))
    assert labels_of(find(root)) == {
        f"frames/{path}": ("train" if path < "v150" else "eval", name)
        for path, name in frames.items()
    }
    assert len(calls) < 30 * len(frames)


def test_a_bare_name_means_the_namesake_in_the_annotations_own_part(root):
    for day, label in [("day1", "a"), ("day2", "b")]:
        make(root, {f"{day}/img/1.jpg": None, f"{day}/meta/t.csv": f"file,label\n1.jpg,{label}"})
    assert labels_of(find(root)) == {
        "day1/img/1.jpg": ("train", "a"),
        "day2/img/1.jpg": ("train", "b"),
    }
