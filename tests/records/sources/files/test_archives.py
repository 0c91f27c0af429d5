import gzip
import io
import pickle
import random
import tarfile
import zipfile

import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.files import archives, inflating
from shardsmith.records.sources.files.file import File
from shardsmith.records.sources.files.tree import Tree
from shardsmith.records.store import storage

from ..helpers import checksums, converted, encoded, find, labels_of, make, photo, stripes

KINDS = ["zip", "tar", "tar.gz"]
CLASSES = {f"{name}/{n}.jpg": photo(name + n) for name in ("cat", "猫") for n in "12"}


def packed(kind, files):
    """An archive of names and bytes. In a tar, a `TarInfo` stands for a member without content."""
    stream = io.BytesIO()
    pairs = files.items() if isinstance(files, dict) else files
    if kind == "zip":
        with zipfile.ZipFile(stream, "w") as archive:
            for index, (name, data) in enumerate(pairs):
                archive.writestr(name, data, zipfile.ZIP_DEFLATED * (1 - index % 2))
        return stream.getvalue()
    with tarfile.open(fileobj=stream, mode="w:gz" if kind == "tar.gz" else "w") as archive:
        for name, data in pairs:
            entry = data if isinstance(data, tarfile.TarInfo) else tarfile.TarInfo()
            entry.name, entry.size = name, 0 if entry is data else len(data)
            archive.addfile(entry, None if entry is data else io.BytesIO(data))
    return stream.getvalue()


def source(root, kind, files):
    return make(root, {f"set.{kind}": packed(kind, files)}) / f"set.{kind}"


def link(target, kind=tarfile.SYMTYPE):
    entry = tarfile.TarInfo()
    entry.type, entry.linkname = kind, target
    return entry


def test_an_archive_gives_the_same_records_as_its_folder(root):
    files = {f"set/images/{n}.jpg": photo(n) for n in range(9)}
    files |= {f"set/masks/{n}.png": encoded(stripes(0, n % 3)) for n in range(9)}
    files |= {"set/classes.txt": b"a\nb\nc", "__MACOSX/set/images/._1.jpg": b"x"}
    expected, _ = converted(make(root / "loose", files))
    for kind in KINDS:
        manifest, _ = converted(source(root, kind, files))
        assert (checksums(manifest), manifest.classes) == (checksums(expected), ("a", "b", "c"))


@pytest.mark.parametrize("kind", KINDS)
def test_members_in_a_bucket_pickle_and_read(s3_bucket, kind):
    storage.write_bytes(uri := f"{s3_bucket}/set.{kind}", packed(kind, CLASSES))
    examples = pickle.loads(pickle.dumps(find(uri).examples))
    assert {each.id: each.image.read() for each in examples} == CLASSES


@pytest.mark.parametrize("kind", KINDS)
def test_names_and_links_lead_nowhere_else(root, kind):
    names = ["../../cat/1.jpg", "/dog/2.jpg", "C:\\dog\\3.jpg", "./cat//4.jpg"]
    files = dict.fromkeys(names, photo(0))
    if kind != "zip":
        files |= {
            "cat/5.jpg": link("../dog/2.jpg"),
            "cat/6.jpg": link("dog/2.jpg", tarfile.LNKTYPE),
        }
        files["cat/7.jpg"] = link(str(make(root, ["secret.jpg"]) / "secret.jpg"))
    found = {file.name: file.read() for file in Tree(str(source(root, kind, files))).files}
    assert found.pop("7.jpg", b"") == b""
    assert found == {f"{n}.jpg": photo(0) for n in range(1, 5 if kind == "zip" else 7)}


@pytest.mark.parametrize("kind", KINDS)
def test_a_competition_whose_archive_holds_archives(root, kind):
    files = {
        "train.zip": packed("zip", {"train/1.jpg": photo(1), "train/2.jpg": photo(2)}),
        "val.tar.gz": packed("tar.gz", {"3.jpg": photo(3)}),
        "labels.csv": b"id,label\n1,a\n2,b\n3,a",
    }
    for place in (source(root, kind, files), make(root / "downloads", files)):
        found = find(place)
        assert labels_of(found)["val/3.jpg"] == ("eval", "a")
        assert [each.image.read() for each in found.examples] == [photo(n) for n in (1, 2, 3)]


def test_an_archive_beside_its_unpacked_files_is_passed_over(root):
    make(root, {**CLASSES, "set.zip": packed("zip", CLASSES), "model.tar": b"not an archive"})
    assert [each.id for each in find(root).examples] == sorted(CLASSES)


def test_options_reach_into_archives(root):
    files = {"set/a/1.jpg": photo(1), "set/b/1.png": encoded(stripes(0, 1))}
    (example,) = find(source(root, "zip", files), images="a", masks="b").examples
    assert example.mask.path == "set/b/1.png"
    make(
        root / "apart", {"1.jpg": None, "drawn.zip": packed("zip", {"1.png": files["set/b/1.png"]})}
    )
    assert find(root / "apart", masks="drawn.zip").examples[0].mask.path == "drawn/1.png"


def test_a_compressed_tar_is_not_read_again_for_each_member(root, monkeypatch):
    for name, value in {"_CHUNK_BYTES": 4096, "_MAX_CHUNKS": 2, "_MAX_MARKS": 128}.items():
        monkeypatch.setattr(inflating, name, value)
    monkeypatch.setattr(inflating, "_marked", set())  # without the streams of earlier tests
    draw = random.Random(0)
    files = {f"{n}.bin": draw.randbytes(draw.randrange(9000)) * 2 for n in range(200)}
    whole = packed("tar", files)
    joined = gzip.compress(whole[:700_001]) + gzip.compress(whole[700_001:]) + bytes(10)
    members = Tree(str(make(root, {"set.tgz": joined}) / "set.tgz")).files
    draw.shuffle(members)
    chunks, inflate = [], inflating.Inflater._inflate_chunk
    monkeypatch.setattr(
        inflating.Inflater, "_inflate_chunk", lambda *args: chunks.append(1) or inflate(*args)
    )
    assert {file.path: file.read() for file in members} == files
    assert len(chunks) * 4096 < 3 * len(whole)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("length", [3, 1024, 1536, 2048, 2560])
def test_an_archive_that_is_cut_short(root, kind, length):
    files = {f"{n}.jpg": random.Random(n).randbytes(500) for n in range(9)}
    make(root, {f"set.{kind}": packed(kind, files)[:length]})
    for place in (root, root / f"set.{kind}"):
        with pytest.raises(ShardsmithError, match=rf"set\.{kind} is .*etch it again"):
            find(place)


def test_a_damaged_zip_member_is_one_bad_file(root):
    data = packed("zip", CLASSES).replace(CLASSES["cat/2.jpg"][-40:], bytes(40))
    files = {file.path: file for file in Tree(str(make(root, {"a.zip": data}) / "a.zip")).files}
    assert files["cat/1.jpg"].read() == CLASSES["cat/1.jpg"]
    with pytest.raises(ShardsmithError, match=r"is damaged in a\.zip"):
        files["cat/2.jpg"].read()


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_limits(root, kind, monkeypatch):
    monkeypatch.setattr(archives, "_FREE_GROWTH_BYTES", 0)
    with pytest.raises(ShardsmithError, match="over 200 times its size"):
        find(source(root, kind, {"1.jpg": bytes(2**22)}))
    monkeypatch.setattr(archives, "_MAX_MEMBERS", 3)
    with pytest.raises(ShardsmithError, match="limit of 3 members"):
        find(source(root, kind, CLASSES))


def test_a_huge_header_and_an_encrypted_zip(root):
    with pytest.raises(ShardsmithError, match="header is over the limit"):
        find(source(root, "tar.gz", {"a" * 2**21: b""}))
    data = bytearray(packed("zip", CLASSES))
    data[data.index(b"PK\1\2") + 8] |= 1
    with pytest.raises(ShardsmithError, match=r"a\.zip is encrypted"):
        find(make(root, {"a.zip": bytes(data)}) / "a.zip")


def test_a_stream_seeks_within_a_member(root):
    data = random.Random(0).randbytes(600_000)
    for kind in KINDS:
        (file,) = Tree(str(source(root, kind, {"a.bin": data}))).files
        with file.open() as stream:
            stream.seek(-10, io.SEEK_END)
            assert stream.read() == data[-10:]
            stream.seek(5)
            assert stream.read(400_000) == data[5:400_005]


def test_a_failure_of_the_storage_is_no_bad_file(monkeypatch):
    def forbidden(*_):
        raise PermissionError(13, "Forbidden")

    monkeypatch.setattr(storage, "read_bytes", forbidden)
    file = File("1.jpg", "memory://set/1.jpg", 9, "")
    for each in (file, file.part("a", 1, 2), file.part("a", 1, 2, gzipped=True)):
        with pytest.raises(OSError, match=r"set/1\.jpg.*Forbidden"):
            each.read()
