import itertools

import pytest

from shardsmith import records
from shardsmith.records import ShardsmithError
from shardsmith.records.converting import window as windows
from shardsmith.records.converting.sharding import Storing
from shardsmith.records.jobs.runner import Runner
from shardsmith.records.sources.options import WindowOptions

from ...pictures import noise
from ...weeks import write_week


@pytest.fixture
def joined(tmp_path, monkeypatch):
    """Writes a window. Returns its rows, its manifest, and the spans that were converted for it."""
    converted, write_records = [], windows.write_records

    def counted(part, *rest):
        converted.append(part.span)
        return write_records(part, *rest)

    def write(data, **options):
        converted.clear()
        found, output = windows.find_window(data, WindowOptions(**options)), str(tmp_path / "out")
        manifest = windows.write_window(
            found, output, str(tmp_path / "store"), Storing(overwrite=True), Runner()
        )
        assert records.verify(output) == {name: s.count for name, s in manifest.splits.items()}
        rows = [
            row | {"split": split}
            for split in manifest.splits
            for row in records.open(output, split, as_numpy=True)
        ]
        return rows, manifest, sorted(converted)

    monkeypatch.setattr(windows, "write_records", counted)
    return write


def test_each_span_is_converted_once_and_images_keep_their_class_and_split(tmp_path, joined):
    def facts(rows, manifest):
        return {(r["id"], manifest.classes[r["label"]], r["split"]) for r in rows}

    data = write_week(tmp_path, 1, ["red", "green"], 6)
    rows, manifest, converted = joined(data, spans=2)
    first = facts(rows, manifest)
    assert converted == [1] and len(first) == 12

    write_week(tmp_path, 2, ["blue"], 6)
    rows, manifest, converted = joined(data, spans=2)
    assert converted == [2] and manifest.classes == ("green", "red", "blue")
    assert first < facts(rows, manifest) and len(rows) == 18
    assert all(name.decode().startswith(label) for name, label, _ in facts(rows, manifest))
    assert sum(map(sum, manifest.notes["class_counts"].values())) == 18

    write_week(tmp_path, 3, ["red", "blue"], 6)
    rows, _, converted = joined(data, spans=2)
    assert (converted, len(rows)) == ([3], 18)
    assert joined(data, spans="All", span=2)[2] == []
    noise(seed=5).save(tmp_path / "week-1/red/more.png")
    rows, _, converted = joined(data, spans="all")
    assert (converted, len(rows)) == ([1], 31)

    next((tmp_path / "store").glob("2-*/Split-train/*")).unlink()
    assert joined(data, spans="all")[2] == [2]


@pytest.mark.parametrize("options", [{}, {"group": "patient[0-9]+"}, {"stratify": True}])
def test_a_patient_keeps_one_split_however_small_a_span_is(tmp_path, joined, options):
    for week, patients in enumerate([range(12), [0, 1, 2], [3], [4, 5], [6, 7, 12]]):
        for patient, n in itertools.product(patients, range(4)):
            (folder := tmp_path / f"{week}/{'ab'[n % 2]}").mkdir(parents=True, exist_ok=True)
            noise(seed=n).save(folder / f"patient{patient}_{'wxyz'[n]}{'abcde'[week]}.png")
    splits = set()
    for spans in ("all", 4):
        rows, *_ = joined(str(tmp_path / "{SPAN}"), spans=spans, **options)
        splits |= {(row["id"][2:].partition(b"_")[0], row["split"]) for row in rows}
    assert len(splits) == 13 and len({split for _, split in splits}) == 2


def test_a_column_may_change_its_type_have_gaps_or_be_new(tmp_path, joined):
    tables = {
        1: "image,label,age\n{0},a,61\n{1},b,7\n",
        2: "image,label,age,site\n{0},a,,x\n{1},b,1.5,y\n",
    }
    for week, table in tables.items():
        (folder := tmp_path / f"week-{week}").mkdir()
        names = [f"{week}{n}.png" for n in range(2)]
        for n, name in enumerate(names):
            noise(seed=week * 2 + n).save(folder / name)
        (folder / "labels.csv").write_text(table.format(*names))
    rows, *_ = joined(str(tmp_path / "week-{SPAN}"), spans="all")
    cells = {r["id"]: (r["age"].tolist(), r["site"].tolist()) for r in rows}
    assert cells[b"10.png"] == ([61], []) and cells[b"20.png"] == ([], [b"x"])
    assert cells[b"21.png"] == ([1.5], [b"y"])


def test_records_whose_ids_mean_other_classes_are_not_joined(tmp_path, joined):
    for week, colours in [(1, ["green", "red"]), (2, ["blue", "green", "red"])]:
        write_week(tmp_path, week, colours, 2)
        records.convert(tmp_path / f"week-{week}", tmp_path / f"records-{week}")
    with pytest.raises(
        ShardsmithError, match=r"id 0 is 'green' in .*records-1, and 'blue'.*classes="
    ):
        joined(str(tmp_path / "records-{SPAN}"), spans=2)


@pytest.mark.parametrize("options", [{"spans": 0}, {"spans": "two"}, {"span_store": "s3://b/s"}])
def test_impossible_options_are_refused(options):
    with pytest.raises(ValueError, match="span"):
        WindowOptions(**options)


def test_a_path_without_spans_is_refused(tmp_path, joined):
    with pytest.raises(ShardsmithError, match=r"needs a path with \{SPAN\}"):
        joined(str(tmp_path), spans=2)
