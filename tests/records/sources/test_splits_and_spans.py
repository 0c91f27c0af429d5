import os
from collections import Counter

import pytest

from shardsmith import records
from shardsmith.records import ShardsmithError

from .helpers import find, make, stripes, with_masks


def touch(root, paths):
    return make(root, dict.fromkeys(paths, b"x"))


def splits_by_name(root, **options):
    source = find(root, eval_fraction=0.2, **options)
    return {example.id.rpartition("/")[2]: example.split for example in source.examples}


def test_splits_survive_new_and_relabelled_files(root):
    before = splits_by_name(touch(root, [f"{'ab'[i % 2]}/{i}.jpg" for i in range(300)]))
    assert 40 < Counter(before.values())["eval"] < 80
    touch(root, [f"c/{i}.jpg" for i in range(300, 400)])
    for index in range(0, 100, 2):
        (root / f"a/{index}.jpg").rename(root / f"b/{index}.jpg")
    assert before.items() <= splits_by_name(root).items()


def test_stratified(root):
    touch(
        root,
        [
            f"{name}/{name}{i}.jpg"
            for name, n in [("a", 100), ("b", 10), ("c", 2)]
            for i in range(n)
        ],
    )
    held = [
        name[0] for name, split in splits_by_name(root, stratify=True).items() if split == "eval"
    ]
    assert Counter(held) == {"a": 20, "b": 2, "c": 1}


@pytest.mark.parametrize("stratify", [False, True])
@pytest.mark.parametrize("group", [r"(p\d+)_", "Patient"])
def test_groups_stay_together(root, group, stratify):
    rows = [(f"p{p}_{i}.jpg", "ab"[(p + i) % 2], f"p{p}") for p in range(30) for i in range(3)]
    touch(root, [row[0] for row in rows])
    make(root, {"m.csv": "\n".join(map(",".join, [("file", "label", "patient"), *rows]))})
    splits = splits_by_name(root, group=group, stratify=stratify)
    assert len({(name.split("_")[0], split) for name, split in splits.items()}) == 30
    assert set(splits.values()) == {"train", "eval"}


def test_a_group_must_cover_every_example(root):
    with pytest.raises(ShardsmithError, match=r"gives a/x\.jpg no group"):
        splits_by_name(touch(root, ["a/x.jpg", "b/p1.jpg"]), group=r"p\d")


@pytest.mark.parametrize(
    ("files", "counts"),
    [
        (["a/1.jpg", "b/2.jpg"], {"train": 1, "eval": 1}),
        (["a/1.jpg", "b/1.jpg"], {"train": 1, "eval": 1}),
        (["train/a/1.jpg", "train/b/2.jpg", "test/a/3.jpg"], {"train": 1, "eval": 1, "test": 1}),
        (["val/a/1.jpg", "val/b/2.jpg"], {"eval": 2}),
    ],
)
def test_which_splits_there_are(root, files, counts):
    assert Counter(e.split for e in find(touch(root, files), eval_fraction=0.2).examples) == counts


@pytest.mark.parametrize(
    ("pattern", "folders", "chosen", "span"),
    [
        ("span-{SPAN}", ["span-2", "span-10", "span-x"], "span-10", 10),
        ("[s]{SPAN:3}", ["[s]002", "[s]0100"], "[s]002", 2),
        ("s{SPAN}/v{VERSION}", ["s1/v9", "s2/v1", "s2/v10", "s2/v2"], "s2/v10", 2),
        ("{YYYY}-{MM}-{DD}", ["1970-01-02", "1970-02-01"], "1970-02-01", 31),
        ("{YYYY}{MM}{DD}", ["19700102", "19700201"], "19700201", 31),
    ],
)
def test_the_latest_span_and_version(root, pattern, folders, chosen, span):
    touch(root, [f"{folder}/{name}/1.jpg" for folder in folders for name in "ab"])
    source = find(root / pattern)
    assert (source.uri, source.span) == (str(root / chosen), span)


@pytest.mark.parametrize(
    "pattern", ["{SPAN}/{SPAN}", "{VERSION}", "{YYYY}", "{SPAN:x}", "no{SPAN}"]
)
def test_bad_patterns(root, pattern):
    with pytest.raises(ShardsmithError, match="SPAN"):
        find(touch(root, ["1/a/1.jpg"]) / pattern)


def test_all_spans_share_one_class_list_that_only_grows(root):
    touch(root, ["1/cat/1.jpg", "1/dog/2.jpg", "2/ant/3.jpg", "2/dog/4.jpg", "3/dog/5.jpg"])
    sources = [find(root / "{SPAN}", span=span) for span in (1, 2, 3)]
    assert {source.classes.names for source in sources} == {("cat", "dog", "ant")}
    assert [example.label for example in sources[2].examples] == [1]
    with pytest.raises(ShardsmithError, match="no span 4"):
        find(root / "{SPAN}", span=4)


def test_spans_of_masks_share_their_classes(root):
    with_masks(root / "1", [stripes(0, 4)])
    with_masks(root / "2", [stripes(0, 255)])
    manifest = records.convert(root / "{SPAN}", root.parent / "out")
    assert (len(manifest.classes), manifest.ignore_id) == (5, 255)


def edit_keeping_size_and_time(path):
    status, data = path.stat(), path.read_bytes()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # until the file system's clock ticks
        path.write_bytes(data.replace(b"a", b"c").replace(b"1", b"0"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("files", "edited"),
    [
        (["images/1.jpg", "masks/1.png"], "masks/1.png"),
        ({"images/1.jpg": None, "masks/1.png": None, "classes.txt": "a\nb"}, "classes.txt"),
        ({"1.jpg": None, "1.txt": "1 .5 .5 .2 .2"}, "1.txt"),
        ({"x.jpg": None, "m.csv": "file,breed\nx.jpg,a"}, "m.csv"),
    ],
)
def test_the_fingerprint_sees_edits(root, files, edited):
    before = find(make(root, files)).fingerprint()
    assert find(make(root, {"notes.md": "unrelated"})).fingerprint() == before
    edit_keeping_size_and_time(root / edited)
    assert find(root).fingerprint() != before


def test_the_fingerprint_sees_a_file_moved_to_another_class(root):
    before = find(make(root, ["a/1.jpg", "a/2.jpg", "b/3.jpg"])).fingerprint()
    (root / "a/2.jpg").rename(root / "b/2.jpg")
    assert find(root).fingerprint() != before


def test_records_inside_the_source_do_not_change_it(root):
    make(root, {"a.jpg": None, "b.jpg": None, "c.jpg": None, "d.jpg": None, "e.jpg": b""})
    before = find(root).fingerprint()
    records.convert(root, root / "records", on_error="skip")
    assert find(root).fingerprint() == before


def test_a_split_with_an_accent_has_one_name_and_other_scripts_need_a_plan(root):
    def splits(words, **options):
        rows = "\n".join(f"{n}.jpg,{'ab'[n % 2]},{word}" for n, word in enumerate(words))
        make(make(root, [f"{n}.jpg" for n in range(4)]), {"a.csv": f"image,label,split\n{rows}"})
        return [example.split for example in find(root, split_column="split", **options).examples]

    words = ["train", "e\u0301valuation", "réserve", "re\u0301serve"]
    assert splits(words) == ["train", "eval", "reserve", "reserve"]
    assert splits(words, split_values={"test": "réserve"})[2:] == ["test", "test"]
    with pytest.raises(ShardsmithError, match="name it in split_values"):
        splits(["train", "train", "val", "测试"])
    values = {"train": "训练", "test": "测试"}
    assert splits(["训练", "训练", "训练", "测试"], split_values=values) == ["train"] * 3 + ["test"]


@pytest.mark.parametrize("header", ["", "image\n", "images\n", "0\n"])
@pytest.mark.parametrize("ending", [".jpg", ""])
def test_a_csv_list_keeps_its_first_image_with_or_without_a_header(root, header, ending):
    lists = {"train.csv": [6, 5, 4, 3, 2, 1, 0], "val.csv": [7, 8, 9]}
    files = {name: header + "\n".join(f"{n}{ending}" for n in ns) for name, ns in lists.items()}
    source = find(make(with_masks(root, [stripes(0, 1)] * 10), files))
    assert Counter(example.split for example in source.examples) == {"train": 7, "eval": 3}
