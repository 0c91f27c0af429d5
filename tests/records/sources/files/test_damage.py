"""A damaged archive gives its files or an error, and never other files."""

import gzip
import io
import random
import tarfile
import zipfile

import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.files import archives
from shardsmith.records.sources.files.unpacking import list_source

from ..helpers import make
from .test_archives import KINDS, link, packed, source

# A name of 18 letters makes an entry of a zip's index 64 bytes, which one flipped bit can skip.
FILES = {f"labels/part{n % 2}/{n}.txt": b"%d" % n * 2**n for n in range(6)}


def listed(path):
    return {file.path: file for file in list_source(str(path)).files}


def is_silently_wrong(path):
    """Whether `FILES` is listed under other names, or is read as other bytes, with no error."""
    try:
        found = listed(path)
    except ShardsmithError:
        return False
    if found.keys() != FILES.keys():
        return True
    for name, file in found.items():
        for read in (file.read, lambda file=file: file.open().read()):
            try:
                if read() != FILES[name]:
                    return True
            except ShardsmithError:
                pass
    return False


def bits_to_flip(kind, data):
    """Every bit, but of a plain tar only the headers, since its content has no checksum."""
    if kind != "tar":
        return range(8 * len(data))
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return [bit for each in tar for bit in range(8 * each.offset, 8 * each.offset_data)]


def flipped(root, kind, data, bit):
    changed = bytearray(data)
    changed[bit // 8] ^= 1 << bit % 8
    (path := root / f"{bit}.{kind}").write_bytes(changed)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_a_flipped_bit_loses_and_renames_nothing(tmp_path, kind):
    data = packed(kind, FILES)
    bits = random.Random(0).sample(bits_to_flip(kind, data), 600)
    assert [bit for bit in bits if is_silently_wrong(flipped(tmp_path, kind, data, bit))] == []


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
@pytest.mark.parametrize("hole", [1024, 3 * 2**20, None])
def test_a_tar_with_a_hole_or_with_zeros_for_its_second_half(root, wrap, hole):
    data = packed("tar", {f"{n}.bin": b"x" * 9728 for n in range(6)})
    rest = bytes(hole) + data[30720:] if hole else bytes(len(data) - 30720)
    with pytest.raises(ShardsmithError, match="breaks off after 30,720 bytes"):
        listed(make(root, {"a.tar": wrap(data[:30720] + rest)}) / "a.tar")


def test_a_tar_may_be_padded_to_a_long_record(root):
    data = packed("tar", FILES).ljust(2**17, b"\0")
    assert listed(make(root, {"a.tar": data}) / "a.tar").keys() == FILES.keys()


def test_names_are_utf8_even_if_a_zip_does_not_say_so(root):
    data = packed("zip", {"AAAAAA/1.jpg": b"x"})
    make(root, {"a.zip": data.replace(b"AAAAAA", "表面".encode())})
    assert [*listed(root / "a.zip")] == ["表面/1.jpg"]
    make(root, {"b.zip": data.replace(b"AAAAAA", "表面紙".encode("shift_jis"))})
    for path in (root / "b.zip", source(root, "tar", {"caf\udce9/1.jpg": b"x"})):
        with pytest.raises(ShardsmithError, match=r"names that are not UTF-8, such as .*1\.jpg"):
            listed(path)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("kind", KINDS)
def test_a_name_may_come_twice_only_with_the_same_content(root, kind):
    assert [*listed(source(root, kind, [("a/1.jpg", b"x")] * 2))] == ["a/1.jpg"]
    with pytest.raises(ShardsmithError, match=r"two different files as a/1\.jpg"):
        listed(source(root, kind, [("a/1.jpg", b"x"), ("./a/1.jpg", b"y")]))


def test_a_link_to_a_folder_is_not_passed_over(root):
    files = {"all": link("", tarfile.DIRTYPE), "all/1.jpg": b"x", "train": link("all")}
    with pytest.raises(ShardsmithError, match="links 'train' to a folder"):
        listed(source(root, "tar", files))


@pytest.mark.parametrize("kind", KINDS)
def test_the_limit_on_depth(root, kind):
    assert listed(source(root, kind, {"a/" * 64 + "1.jpg": b"x"}))
    with pytest.raises(ShardsmithError, match="over 64 folders deep"):
        listed(source(root, kind, {"a/" * 65 + "1.jpg": b"x"}))


@pytest.mark.parametrize("zip64_from", [2, 65535])
def test_a_zip_of_too_many_members_is_refused_before_its_index_is_read(
    root, monkeypatch, zip64_from
):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", zip64_from)
    path = source(root, "zip", FILES)
    assert listed(path).keys() == FILES.keys()
    monkeypatch.setattr(archives, "_MAX_MEMBERS", 5)
    monkeypatch.delattr(zipfile, "ZipFile")
    with pytest.raises(ShardsmithError, match="limit of 5 members"):
        listed(path)
