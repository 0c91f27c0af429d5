"""A plan through the commands: printed, given back, stored with a model, and followed later."""

import json
import shutil

import numpy as np
import pytest

from shardsmith import records
from shardsmith.pipelines import Settings, evaluate
from shardsmith.pipelines.local import run
from shardsmith.records.converting.window import forget_listing
from shardsmith.records.store.manifest import Manifest

from ..components.inference import models
from ..records.sources.helpers import checksums, make
from ..records.sources.suggest.datasets import DATASETS, LINE, each
from ..records.targets.test_mask_plans import DISC, with_large_masks
from .command import invoke

model_for = models.model_for


@pytest.mark.parametrize("kind", ["split pairs", "objects", "voc", "table"])
def test_the_printed_plan_is_a_config_that_gives_the_same_records(tmp_path, kind):
    data = make(tmp_path / "data", DATASETS[kind] | {"docs/a.jpg": None})
    (tmp_path / "plan.toml").write_text(invoke("plan", data).stdout)
    done = invoke("convert", data, tmp_path / "planned", "--config", tmp_path / "plan.toml")
    assert "Ignored: docs/**" in done.stdout
    guessed, planned = (
        records.convert(data, tmp_path / "guessed"),
        Manifest.load(str(tmp_path / "planned")),
    )
    assert (checksums(planned), planned.notes) == (checksums(guessed), guessed.notes)


def test_a_saved_plan_does_not_excuse_annotations_that_come_later(tmp_path):
    data = make(tmp_path / "data", DATASETS["folders"])
    (tmp_path / "plan.toml").write_text(invoke("plan", data).stdout)
    make(data, each(("more/{stem}.note", "crack 1 2 3 4")))
    done = invoke("plan", data, "--config", tmp_path / "plan.toml")
    assert done.exit_code == 1 and "--ignore 'more/**'" in done.stderr


def test_evaluate_reads_masks_as_the_models_training_did(model_for, tmp_path):
    model = shutil.copytree(model_for("segmentation"), tmp_path / "model")
    mask = np.repeat([[0] * models.SIDE + [255] * models.SIDE], models.SIDE, 0).astype(np.uint8)
    image = models.png(models.stripes("red", "blue"))
    data = make(tmp_path / "data", {"images/1.png": image, "masks/1.png": mask})
    assert evaluate(model, data)["metrics"]["pixel_accuracy"] == 0.5  # white is taken for the id 1
    described = model / "assets.extra/shardsmith.json"
    plan = {"mask_values": "greys", "mask_colors": ["#000000", "#808080", "#ffffff"]}
    described.write_text(json.dumps(json.loads(described.read_text()) | {"plan": plan}))
    assert evaluate(model, data)["metrics"]["pixel_accuracy"] == 1


def test_a_later_run_into_the_same_output_starts_from_the_plan(tmp_path):
    data = make(tmp_path / "data", DATASETS["folders"])

    def checked(output, **options):
        lines = []
        settings = run._checked(
            Settings(data=str(data), **options), tmp_path / output, lines.append
        )
        forget_listing()
        return settings, lines[0]

    first = checked("out")
    assert checked("out") == first  # so that every step stays cached
    make(data, each(("labels/{stem}.txt", LINE)))
    assert checked("out")[1] == first[1] == "Layout: a folder per class, for classification"
    assert checked("other")[1] == checked("out", task="detection")[1] != first[1]


@pytest.mark.parametrize("value", [1, 3, 20])
def test_a_new_value_is_not_merged_because_the_masks_were_binary(tmp_path, value):
    def checked(masks):
        data = with_large_masks(tmp_path / "data", masks)
        settings = run._checked(Settings(data=str(data)), tmp_path / "out", lambda line: None)
        forget_listing()
        return settings

    white, new = np.uint8(DISC) * 255, np.uint8(DISC) * 255
    new[:4, :4] = value
    checked([white] * 4)
    assert checked([white, np.uint8(DISC)] * 2).mask_values == "binary"
    with pytest.raises(records.ShardsmithError, match=rf"masks/0.png holds 0, {value}, 255"):
        checked([new] * 4)
