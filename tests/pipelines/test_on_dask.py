"""Whole commands on a real Dask scheduler with two worker processes."""

import json
import sys

import distributed
import pytest
import tensorflow_transform as tft

from shardsmith.pipelines import Settings, evaluate, predict, run_local

from ..engines import dask_scheduler
from ..records.sources.helpers import make

pytestmark = pytest.mark.slow


def scaled_age(inputs):
    return {"scaled_age": tft.scale_to_z_score(inputs["age"])}


def shardsmith_modules():
    """A worker loads a module only to run a job of it."""
    return " ".join(name for name in list(sys.modules) if name.startswith("shardsmith"))


def shards_of(summary, artifact):
    with open(f"{summary['artifacts'][artifact]}/manifest.json") as file:
        return {name: split["shards"] for name, split in json.load(file)["splits"].items()}


def test_a_run_with_analyzers_stores_the_local_runs_bytes(tmp_path):
    rows = "".join(f"{n}.jpg,{'ab'[n % 2]},{20 + n}\n" for n in range(12))
    data = make(tmp_path / "data", [f"{n}.jpg" for n in range(12)])
    make(data, {"labels.csv": "image,label,age\n" + rows})
    options = {
        "data": str(data),
        "size": 8,
        "steps": 2,
        "backbone": "none",
        "allow": ["no_better_than_guessing", "leak"],
        "preprocessing_fn": f"{__name__}.scaled_age",
    }
    local, said = run_local(Settings(**options), tmp_path / "local"), []

    with dask_scheduler(tmp_path) as dask:
        for name in "ab":
            dask.add_worker(name)
        settings = Settings(**options, cluster=dask.address)
        remote = run_local(settings, tmp_path / "remote", say=said.append)
        model, on_dask = remote["model"], {"cluster": dask.address}
        scores = evaluate(model, data, split="eval", output=tmp_path / "scores", **on_dask)
        answers = predict(model, data, table=tmp_path / "answers.csv", **on_dask)
        with distributed.Client(dask.address) as client:
            loaded = " ".join(client.run(shardsmith_modules).values())
    assert all(name in loaded for name in ("converting", "statistics", "resizing", "auditing"))

    for artifact in ("examples", "transformed_examples"):
        assert shards_of(remote, artifact) == shards_of(local, artifact)
    for key in ("metrics", "intervals", "scored", "warnings"):
        assert remote[key] == local[key]
    assert remote["pushed"] and any("analyzers" in line for line in said)
    assert scores["metrics"] == pytest.approx(remote["metrics"])
    assert answers == predict(model, data)
