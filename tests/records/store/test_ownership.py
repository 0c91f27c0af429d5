import errno
import shutil

import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.store import ownership, storage


@pytest.fixture(params=["tmp_path", "gcs_bucket", "s3_bucket"])
def folder(request):
    return f"{request.getfixturevalue(request.param)}/out"


def check(*outputs, inputs=()):
    ownership.check(outputs, chosen_by="output", inputs=inputs)


def test_our_file_is_replaced_until_someone_edits_it(folder):
    file = f"{folder}/a.csv"
    for content in (b"one", [b"t", b"wo"]):
        check(file)
        ownership.write({file: content})
    assert storage.read_bytes(file) == b"two"
    assert ownership.is_ours(file)
    assert [name for name in storage.list_files(folder) if name[0] != "."] == ["a.csv"]

    storage.write_bytes(file, b"TWO")
    assert not ownership.adopt(file, b"TWO")
    assert not ownership.is_ours(file)
    for step in (check, lambda uri: ownership.write({uri: b"three"})):
        with pytest.raises(ShardsmithError, match=r"a\.csv has changed since"):
            step(file)
    assert storage.read_bytes(file) == b"TWO"


def test_what_we_did_not_write_is_refused_unless_adopted(folder):
    storage.write_bytes(f"{folder}/sub/a.csv", b"theirs")
    for name in ("sub", "sub/a.csv"):
        with pytest.raises(ShardsmithError, match=f"{name} exists, .* another output="):
            check(f"{folder}/{name}")
        with pytest.raises(ShardsmithError, match=f"{name} exists"):
            ownership.claim_folder(f"{folder}/{name}", chosen_by="output")
    ownership.claim_folder(f"{folder}/sub", chosen_by="output", is_ours=True)
    ownership.claim_folder(f"{folder}/sub", chosen_by="output")
    assert not ownership.adopt(f"{folder}/sub/a.csv", b"ours")
    assert ownership.adopt(f"{folder}/sub/a.csv", b"heir")
    ownership.write({f"{folder}/sub/a.csv": b"ours"})
    assert storage.read_bytes(f"{folder}/sub/a.csv") == b"ours"


def test_a_claimed_folder_stays_ours_as_it_fills(folder):
    ownership.claim_folder(folder, chosen_by="output")
    storage.write_bytes(f"{folder}/step/1/file", b"1")
    ownership.claim_folder(folder, chosen_by="output")
    assert len(storage.list_files(folder)) == 2


def test_an_input_is_refused_though_we_wrote_it_and_by_any_name(tmp_path):
    ownership.write({tmp_path / "out/a.csv": b"ours"})
    (tmp_path / "link").symlink_to("out")
    with pytest.raises(ShardsmithError, match="is also an input"):
        check(tmp_path / "out/a.csv", inputs=[tmp_path / "link/a.csv"])


def test_a_moved_folder_and_an_empty_file_may_be_written_over(tmp_path):
    ownership.write({tmp_path / "out/a": b"ours"})
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    (tmp_path / "copy/b").touch()
    ownership.write({tmp_path / "copy/a": b"1", tmp_path / "copy/b": b"2"})
    assert [(tmp_path / "copy" / name).read_bytes() for name in "ab"] == [b"1", b"2"]


def test_a_full_disk_leaves_all_the_old_files_and_they_stay_ours(folder):
    a, b = f"{folder}/a", f"{folder}/b"
    ownership.write({a: b"old", b: b"old"})

    def too_much():
        yield b"ne"
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(ShardsmithError, match=f"^{b}: No space"):
        ownership.write({a: b"new", b: too_much()})
    assert [storage.read_bytes(a), storage.read_bytes(b)] == [b"old", b"old"]
    check(a, b)


def test_a_log_is_ours_while_it_grows_and_until_it_is_edited(tmp_path):
    log = tmp_path / "run.log"
    with ownership.growing(log):
        log.write_text("a kill might come now")
        assert ownership.is_ours(log)
    assert ownership.is_ours(log)
    log.write_text("my notes")
    with pytest.raises(ShardsmithError, match="has changed"), ownership.growing(log):
        pass
