import json
import shutil
from pathlib import Path

import pytest

from shardsmith.components.serving.provenance import Provenance, without_secrets
from shardsmith.components.serving.versions import find_baseline, withdrawn
from shardsmith.pipelines import rollback, versions
from shardsmith.records.errors import ShardsmithError
from shardsmith.records.store import storage

from ..weeks import write_week
from .command import invoke, rerun_steps, run


def write_versions(serving_dir, numbers):
    for number in numbers:
        for name in ("saved_model.pb", "fingerprint.pb", "variables/variables.index"):
            storage.write_bytes(f"{serving_dir}/{number}/{name}", bytes([number]))
        if number > 1:  # the first is of an earlier release
            Provenance(inputs=f"inputs {number}", metrics={"f1": 0.5}).save(
                f"{serving_dir}/{number}"
            )


@pytest.mark.parametrize("place", ["tmp_path", "gcs_bucket", "s3_bucket"])
def test_rollbacks_go_further_back_and_delete_nothing(request, place):
    models = f"{request.getfixturevalue(place)}/models"
    write_versions(models, [1, 2, 3])
    storage.write_bytes(f"{models}/4/fingerprint.pb", b"a push that was killed")
    files = storage.list_files(models)

    row = rollback(models)
    assert (row["restores"], row["metrics"], row["serving"]) == (2, {"f1": 0.5}, True)
    assert row["version"] > 4 and storage.read_bytes(f"{row['folder']}/saved_model.pb") == b"\2"
    assert withdrawn(models) == {"03", "inputs 3"}
    assert find_baseline(models, f"{models}/2") == f"{models}/1"

    assert rollback(models)["restores"] == 1
    assert [row["withdrawn"] for row in versions(models)] == [False, True, True, True, False]
    with pytest.raises(ShardsmithError, match="no other model that is not withdrawn"):
        rollback(models)
    assert rollback(models, "3")["restores"] == 3 and "inputs 3" not in withdrawn(models)
    assert set(files) < set(storage.list_files(models))


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["rollback", "."], "no other model."),
        (["rollback", ".", "7"], "no version 7; the latest are [1]"),
        (["rollback", ".", "1"], "served already"),
        (["versions", "absent"], "holds no pushed model"),
        (["clean", "."], "is not the output of `shardsmith run`"),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_versions(tmp_path / "serving_model", [1])
    done = invoke(*arguments)
    assert done.exit_code == 1 and message in done.stderr
    assert [row["version"] for row in versions(".")] == [1]


def test_an_earlier_releases_version_has_the_scores_of_its_summary(tmp_path):
    write_versions(tmp_path / "serving_model", [0, 1])
    summary = {"model": "/moved/serving_model/1", "metrics": {"f1": 0.75}, "splits": {"train": 3}}
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    assert [row["metrics"] for row in versions(tmp_path)] == [{}, {"f1": 0.75}]
    assert "serving  f1 0.750" in invoke("versions", tmp_path).stdout


def test_uris_lose_their_credentials():
    uris = [
        "s3://KEY:se/cret@bucket/a",
        "https://token@host/a?sig=1",
        "hf://datasets/a/b@v1",
        "a@b?",
    ]
    plain = ["s3://bucket/a", "https://host/a", "hf://datasets/a/b@v1", "a@b?"]
    assert without_secrets({"uris": uris}) == {"uris": plain}


@pytest.mark.slow
def test_three_weeks(tmp_path):
    def week(*more, exit_code=0):
        return run(output, "--data", data, "--size=16", "--steps=60", *more, exit_code=exit_code)

    def listed():
        return json.loads(invoke("versions", output, "--json").stdout)

    def kinds(summary):
        return {warning["kind"]: warning["message"] for warning in summary["warnings"]}

    data, output = write_week(tmp_path, 1, ["red", "green"]), tmp_path / "out"
    first = week("--spans=all")
    write_week(tmp_path, 2, ["blue", "red"])
    forgetful = week(exit_code=3)
    assert "knows 'green'" in forgetful["reason"] and "--spans all" in forgetful["reason"]
    second = week("--spans=all")
    assert sum(second["splits"].values()) == 80 and "'blue'" in kinds(second)["drift"]
    assert "drifted" in (output / "report.html").read_text()

    rows = listed()
    assert [(row["spans"], row["serving"]) for row in rows] == [([1], False), ([1, 2], True)]
    assert (rows[1]["data"], rows[1]["metrics"]) == (data, second["metrics"])
    assert (rows[1]["training"]["steps"], rows[1]["options"]["spans"]) == (60, "all")
    assert Path(rows[0]["report"]).read_text() != Path(rows[1]["report"]).read_text()

    assert invoke("rollback", output).exit_code == 0
    for more in [(), ("--no-cache", "--allow=drift")]:
        assert "rolled back" in week("--spans=all", *more, exit_code=3)["reason"]
    assert len(listed()) == 3

    output = Path(shutil.move(output, tmp_path / "moved"))
    assert "Freed" in invoke("clean", output).stdout
    output = Path(shutil.move(output, tmp_path / "out"))
    assert len(list(output.glob("pipeline/Trainer/model/*"))) == 1
    assert Path(first["artifacts"]["examples"]).exists(), "the served model was trained on them"
    assert not Path(forgetful["artifacts"]["examples"]).exists()
    assert not rerun_steps(week("--spans=all", "--allow=drift", exit_code=3))

    write_week(tmp_path, 3, ["blue", "green", "red"], brightness=0.5)
    third = week("--spans=2", "--max-drop=1")
    assert third["pushed"] and "brightness" in kinds(third)["drift"]
    invoke("clean", output)
    assert sorted(path.name[0] for path in output.glob("pipeline/*/.spans/*")) == ["2", "3"]
    assert [row["spans"] for row in listed()] == [[1], [1, 2], [1], [2, 3]]

    invoke("rollback", output)
    shutil.rmtree(tmp_path / "week-1")  # which gives the classes other ids
    assert "rolled back" in week("--spans=2", "--max-drop=1", exit_code=3)["reason"]
