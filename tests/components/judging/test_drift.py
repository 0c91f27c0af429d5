import numpy as np
import pytest

from shardsmith import records
from shardsmith.components.judging.drift import drift_of, observe, profile_of
from shardsmith.records.auditing.examination import Examination
from shardsmith.records.jobs.runner import Runner
from shardsmith.records.reading.discovery import find_records

FEATURES = {
    "image": records.Image("png"),
    "label": records.Label(["cat", "dog", "owl"]),
    "age": records.Tensor("float32", optional=True),
    "site": records.Tensor("string"),
    "is_ill": records.Tensor("int64"),
    "serial": records.Tensor("int64"),
}


def observed(folder, seed, **changes):
    random = np.random.default_rng(seed)
    usual = {
        "light": 120,
        "side": 20,
        "classes": [0, 1],
        "age": 50,
        "sites": ["arm", "leg"],
        "ill": 0.3,
    }
    of = usual | changes
    rows = [
        {
            "image": np.full((of["side"], 20, 3), of["light"] + random.integers(-30, 30), np.uint8),
            "label": random.choice(of["classes"]),
            "age": random.normal(of["age"], 8) if of["age"] else None,
            "site": str(random.choice(of["sites"])),
            "is_ill": int(random.random() < of["ill"]),
            "serial": seed * 1000 + n,
        }
        for n in range(80)
    ]
    records.write(rows, folder / str(seed), features=FEATURES, progress=False)
    return observe(Examination(find_records(folder / str(seed)), Runner(), None), range(80))


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return profile_of(observed(tmp_path_factory.mktemp("before"), 0))


@pytest.mark.parametrize(
    "changes, moved",
    [
        ({}, []),
        ({"light": 122, "side": 21}, []),
        ({"light": 60}, ["the median brightness"]),
        ({"side": 40}, ["the median height"]),
        ({"classes": [0, 1, 2]}, ["the share of the class 'owl'"]),
        ({"age": 70}, ["the median of the column 'age'"]),
        ({"age": None}, ["the share of gaps in the column 'age'"]),
        ({"sites": ["arm", "leg", "ear"]}, ["the share of other values in the column 'site'"]),
        ({"ill": 0.9}, ["in the column 'is_ill'"]),
    ],
)
def test_it_says_what_moved_and_nothing_else(profile, tmp_path, changes, moved):
    found = [
        row.what for row in drift_of(profile, observed(tmp_path, 1, **changes)) if row.has_moved
    ]
    assert [what[-len(moved[0]) :] for what in found[:1]] == moved
    assert all("column" in what for what in found[1:])


def test_a_profile_holds_no_text_of_a_column(profile):
    text = str({name: spread.model_dump() for name, spread in profile.items()})
    assert "site" in text and "arm" not in text and "serial" not in text


@pytest.mark.parametrize("count", [12, 60, 600])
def test_two_random_halves_raise_nothing(count):
    random = np.random.default_rng(count)
    whole = {
        "brightness": random.normal(120, 40, count).tolist(),
        "height": random.choice([240.0, 333.0, 500.0], count).tolist(),
        "classes": [{str(i): 1.0} for i in random.zipf(1.6, count)],
    }
    for _ in range(30):
        halves = np.split(random.permutation(count), 2)
        one, other = ({k: [v[i] for i in half] for k, v in whole.items()} for half in halves)
        assert not any(row.has_moved for row in drift_of(profile_of(one), other))


def test_a_small_change_is_no_drift_however_sure_it_is():
    def classes(rare):
        return {"classes": [{"rare": 1.0}] * rare + [{"common": 1.0}] * (5000 - rare)}

    assert [drift_of(profile_of(classes(100)), classes(n))[0].has_moved for n in (400, 900)] == [
        False,
        True,
    ]
