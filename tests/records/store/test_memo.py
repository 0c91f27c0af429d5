import os

from shardsmith.records.store import memo as memos
from shardsmith.records.store.memo import memo_in


def computed(folder, contents, *context):
    """Those of `contents` that had to be computed."""
    new = []

    def compute(positions):
        new.extend(contents[i] for i in positions)
        return [contents[i] * 1000 for i in positions]

    with memo_in(folder and str(folder)) as memo:
        assert memo.about(*context).each(contents, compute) == [each * 1000 for each in contents]
    return new


def entries(folder):
    return [path for path in folder.glob("*/*") if len(path.name) == 32]


def test_a_value_is_found_again_by_its_content_and_context_alone(tmp_path):
    assert computed(tmp_path, [b"a", b"b"], 224) == [b"a", b"b"]
    assert computed(tmp_path, [b"c", b"b", b"a"], 224) == [b"c"]
    assert computed(tmp_path, [b"a"], 225) == [b"a"]
    assert computed(None, [b"a"], 224) == computed(None, [b"a"], 224) == [b"a"]


def test_an_entry_that_is_cut_short_or_changed_is_computed_again(tmp_path):
    computed(tmp_path, [b"a", b"b", b"c"])
    for path, damage in zip(entries(tmp_path), [slice(0), slice(500), slice(1, None)], strict=True):
        path.write_bytes(path.read_bytes()[damage])
    assert computed(tmp_path, [b"a", b"b", b"c"]) == [b"a", b"b", b"c"]
    assert computed(tmp_path, [b"a", b"b", b"c"]) == []


def test_it_stays_within_its_limit_and_keeps_what_was_used_last(tmp_path, monkeypatch):
    monkeypatch.setattr(memos, "MOST_BYTES", 16_000)  # three entries
    (tmp_path / "notes.txt").write_bytes(bytes(50_000))
    computed(tmp_path, [b"a", b"b", b"c"])
    for path in entries(tmp_path):
        os.utime(path, (1, 1))
    assert computed(tmp_path, [b"a", b"d"]) == [b"d"] and len(entries(tmp_path)) == 3
    assert computed(tmp_path, [b"a", b"d"]) == []
    computed(tmp_path, [bytes([n]) for n in range(50)])
    assert len(entries(tmp_path)) == 3 and (tmp_path / "notes.txt").exists()
