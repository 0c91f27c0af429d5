import random

import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.files import inflating, unpacking
from shardsmith.records.sources.files.tree import Tree
from shardsmith.records.sources.files.unpacking import list_source
from shardsmith.records.sources.options import SourceOptions

from ..helpers import make
from .test_archives import KINDS, packed

FILES = {f"{'ab'[n % 2]}/{n}.jpg": b"photo %d" % n for n in range(24)}


def under(folder, files=FILES):
    return {folder + path: data for path, data in files.items()}


def contents(root):
    files, unopened = list_source(str(root))
    assert not unopened and files == sorted(files)
    return {file.path: file.read() for file in files}


@pytest.fixture
def inflated(monkeypatch):
    """A list that gains an item for each chunk that is inflated."""
    chunks, inflate = [], inflating.Inflater._inflate_chunk
    monkeypatch.setattr(
        inflating.Inflater, "_inflate_chunk", lambda *args: chunks.append(1) or inflate(*args)
    )
    return chunks


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("top", ["", "train/"])
def test_a_packed_split_beside_a_loose_one(root, kind, top):
    make(root, {f"train.{kind}": packed(kind, under(top)), **under("val/")})
    assert contents(root) == under("train/") | under("val/")


def test_ignored_and_damaged_archives_stay_files(root):
    make(root, {"old.zip": packed("zip", FILES), "cut.zip": packed("zip", FILES)[:99]})
    files, unopened = list_source(str(root), lambda path: path == "old.zip")
    assert [file.path for file in files] == ["cut.zip", "old.zip"]
    assert [*unopened] == files[:1] and "cut.zip is not a whole" in str(unopened[files[0]])


def test_two_levels_of_archives_are_opened_and_a_third_is_reported(root):
    inner = packed("zip", {"1.jpg": b"x", "third.zip": packed("zip", FILES)})
    files, unopened = list_source(str(make(root, {"a.zip": packed("zip", {"b.zip": inner})})))
    assert [file.path for file in files] == ["a/b/1.jpg", "a/b/third.zip"]
    assert "lies in two other archives" in str(unopened[files[1]])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("top", "into"), [("", ""), ("", "set/"), ("set/", ""), ("set/", "set/")])
def test_an_archive_beside_its_unpacked_files(root, kind, top, into):
    loose = under(into + top) | {f"{into}{top}a/0.jpg": b"edited"}
    make(root, {f"set.{kind}": packed(kind, under(top)), **loose})
    assert contents(root) == loose
    for path in [*loose][10:]:
        (root / path).unlink()
    with pytest.raises(ShardsmithError, match=r"partly unpacked: .*a/10\.jpg is missing \(14 in"):
        contents(root)


def test_namesakes_and_a_shared_readme_are_no_unpacked_copy(root):
    images, masks = {"1.png": b"photo", "2.png": b"photo"}, {"1.png": b"mask1", "2.png": b"mask2"}
    readme = {"README.md": b"text"}
    make(root, {"masks.zip": packed("zip", masks | readme), **images, **readme})
    assert contents(root) == images | readme | under("masks/", masks | readme)


def test_a_member_and_a_loose_file_that_differ_under_one_path(root):
    make(root, {"set.zip": packed("zip", FILES), "set/a/0.jpg": b"another"})
    with pytest.raises(ShardsmithError, match=r"set\.zip .* two different files as set/a/0\.jpg"):
        contents(root)


def test_a_long_tar_beside_its_folder_is_read_through_only_if_much_is_missing(
    root, monkeypatch, inflated
):
    monkeypatch.setattr(unpacking, "_LONG_TAR_BYTES", 2**20)
    files = {f"set/{n:02}.jpg": random.Random(n).randbytes(2**18) for n in range(40)}
    make(root, {"set.tar.gz": packed("tar.gz", files), **files})
    assert contents(root) == files and len(inflated) < 12
    for path in [*files][30:]:
        (root / path).unlink()
    with pytest.raises(ShardsmithError, match=r"set/30\.jpg is missing \(10 in all"):
        contents(root)


@pytest.mark.parametrize("name", ["set-00{}.zip", "set_00{}.tar", "set.part{}.zip"])
def test_numbered_parts_are_one_folder(root, name):
    for n in (1, 2):
        part = dict([*FILES.items()][n - 1 :: 2]) | {"LICENSE": b"text"}
        make(root, {name.format(n): packed(name[-3:], part)})
    assert contents(root) == under("set/") | {"set/LICENSE": b"text"}


@pytest.mark.parametrize(
    ("name", "member"),
    [("train-00{}.tar", "0.jpg"), ("train-00{}.tar", "a/0.jpg"), ("class_00{}.zip", "{}.jpg")],
)
def test_numbered_shards_and_classes_keep_their_own_folders(root, name, member):
    for n in (0, 1):
        make(root, {name.format(n): packed(name[-3:], {member.format(n): b"%d" % n})})
    assert contents(root) == {f"{name[:-4]}/{member}".format(n, n): b"%d" % n for n in (0, 1)}


@pytest.mark.parametrize("count", [40, 80])
def test_a_deflated_zip_of_zips_is_read_in_any_order_in_linear_time(
    root, monkeypatch, inflated, count
):
    for name, value in {"_CHUNK_BYTES": 2**15, "_MAX_CHUNKS": 4}.items():
        monkeypatch.setattr(inflating, name, value)
    draw, outer, expected = random.Random(0), {}, {}
    for part in "abcdefgh":
        files = {f"{n}.jpg": draw.randbytes(2**15) for n in range(count)}
        outer |= {f"{part}.zip": packed("zip", files), f"{part}/": b""}  # every other is deflated
        expected |= under(f"{part}/", files)
    members = list_source(str(make(root, {"set.zip": packed("zip", outer)}) / "set.zip")).files
    draw.shuffle(members)
    assert {file.path: file.read() for file in members} == expected
    assert len(inflated) < 8 * len(members)


def test_the_marks_of_all_streams_share_one_limit(root, monkeypatch):
    for name, value in {"_CHUNK_BYTES": 4096, "_MAX_CHUNKS": 2, "_MAX_MARKS": 40}.items():
        monkeypatch.setattr(inflating, name, value)
    monkeypatch.setattr(inflating, "_marked", set())
    files = {f"{n}.jpg": random.Random(n).randbytes(9000) for n in range(40)}
    make(root, {f"{name}.tgz": packed("tar.gz", files) for name in "abc"})
    assert contents(root) == under("a/", files) | under("b/", files) | under("c/", files)
    assert 20 < sum(len(each._marks) for each in inflating._marked) <= 40


@pytest.mark.parametrize("loose", [{"set/a/0.jpg": b"photo 0"}, {"set/a/0.jpg": b"another"}])
def test_an_archive_that_disagrees_with_loose_files_can_be_ignored(root, loose):
    make(root, {"set.zip": packed("zip", FILES), **loose})
    with pytest.raises(ShardsmithError, match=r"ignore='set\.zip'"):
        list_source(str(root))
    assert [file.path for file in Tree(str(root), SourceOptions(ignore="set.zip")).files] == [
        *loose
    ]


def test_a_link_that_cannot_be_followed_is_not_called_dangling(root):
    (make(root, ["1.jpg"]) / "lost.jpg").symlink_to("gone.jpg")
    assert [file.version for file in list_source(str(root)).files][1] == "dangling"
    (root / "more").symlink_to("x" * 300)
    with pytest.raises(ShardsmithError, match="more cannot be listed"):
        list_source(str(root))
