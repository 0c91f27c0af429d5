"""What the built-in Trainer decides by itself, on generated pictures."""

import keras
import numpy as np
import pytest
from tfx.components.trainer.fn_args_utils import FnArgs

from shardsmith import records
from shardsmith.components import ImageExampleGen, ImageTransform, Recipe, model_inputs
from shardsmith.components.tasks.losses import WithMargins
from shardsmith.components.training import progress
from shardsmith.components.training.training_set import TrainingSet
from shardsmith.pipelines import trainer

from ..components.running import run
from .tiny_backbones import write_resnet

LABEL = records.Label(["one", "other"])


def picture(seed, part, colour=slice(None)):
    image = np.random.default_rng(seed).integers(0, 60, (16, 16, 3), np.uint8)
    image[:, part, colour] = 255
    return image


def sides(seed):
    return {"image": picture(seed, slice(12 * (seed % 2), 12 * (seed % 2) + 4)), "label": seed % 2}


def colours(seed):
    return {"image": picture(seed, slice(4, 12), seed % 2), "label": seed % 2}


def linear(shape, count):
    dense = keras.layers.Dense(count, kernel_initializer="zeros")
    return keras.Sequential([keras.Input(shape), keras.layers.Flatten(), dense])


def transformed(folder, rows, **features):
    features = {"image": records.Image("png"), "label": LABEL} | features
    for split, part in [("train", rows), ("eval", rows[:2])]:
        own = {key: features[key] for key in rows[0]}
        records.write(part, folder / "data", split=split, features=own, progress=False)
    source = ImageExampleGen(folder / "data")
    step = ImageTransform(**source.outputs, recipe=Recipe(), store="uint8")
    outputs = run(folder, source, step)["ImageTransform"]
    return outputs["transformed_examples"], outputs["transform_graph"]


def training(uris, steps=0, **options):
    options = options if "backbone" in options else {"model": f"{__name__}.linear"} | options
    return trainer.Training(
        FnArgs(
            train_files=[f"{uris[0]}/Split-train/*"],
            transform_graph_path=uris[1],
            train_steps=steps,
            model_run_dir="",
            custom_config={"options": options},
        )
    )


def accuracy(model, uris):
    (batch,) = model_inputs(*uris, batch_size=1000)
    return np.mean(np.argmax(model(batch["image"]), -1) == batch["label"])


@pytest.fixture(scope="module")
def by_colour(tmp_path_factory):
    rows = sorted(map(colours, range(60)), key=lambda row: row["label"])
    return transformed(tmp_path_factory.mktemp("colours"), rows)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return write_resnet(tmp_path_factory.mktemp("backbone"))


def test_images_are_not_mirrored_where_that_would_swap_classes(tmp_path):
    uris = transformed(tmp_path, list(map(sides, range(60))))
    done = training(uris, 60)
    assert accuracy(done.train(), uris) == 1
    assert "flip" not in done.log.augment_with and "not mirrored" in done.log.reasons[0]


def test_nor_while_two_classes_are_mixed_up(tmp_path):
    rows = [colours(n) | {"label": n % 2 and 1 + n // 2 % 2} for n in range(90)]
    done = training(transformed(tmp_path, rows, label=records.Label(["a", "b", "c"])), 30)
    done.train()
    assert "flip" not in done.log.augment_with and "not mirrored" in done.log.reasons[0]


def test_otherwise_they_are_and_in_the_end_every_image_is_learnt_from(by_colour):
    done, lines = training(by_colour, 60), []
    with progress.showing(lines.append, 0):
        assert accuracy(done.train(), by_colour) == 1
    log = done.log
    assert "flip" in log.augment_with and log.size == (16, 16)
    assert (log.steps, log.held_out, log.images_seen) == (60, 10, 60)
    assert lines[-1] == f"Training [{'#' * 24}] 100%, 0:00 left"


def test_the_best_checkpoint_is_kept_and_not_the_last(by_colour, monkeypatch):
    weights = []

    def score(self, learner):
        weights.append(learner.network.get_weights()[0])
        return 0.9 if len(weights) == 3 else 0.5

    monkeypatch.setattr(trainer.HeldOut, "score", score)
    monkeypatch.setattr("shardsmith.components.training.course._SCARCE", 1)
    done = training(by_colour, 50, augment=False)
    kept = done.train().get_weights()[0]
    assert done.log.kept_step == 15 and not np.array_equal(kept, weights[-1])
    np.testing.assert_array_equal(kept, weights[2])


def test_minutes_cut_the_steps_short(by_colour):
    done = training(by_colour, 10**6, minutes=0.02)
    done.train()
    assert 0 < done.log.steps < 10**5


@pytest.mark.slow
def test_fine_tuning_that_does_not_help_leaves_the_backbone_as_it_was(by_colour, backbone):
    frozen, tuned = (training(by_colour, 40, backbone=backbone, fine_tune_steps=n) for n in (0, 10))
    before, after = (each.train().layers[1].get_weights() for each in (frozen, tuned))
    assert "Fine-tuning is dropped" in tuned.log.reasons[-1]
    assert all(map(np.array_equal, before, after))


@pytest.mark.slow
def test_a_full_cache_loses_no_example(by_colour, backbone, monkeypatch):
    monkeypatch.setattr("shardsmith.records.store.memo.MOST_BYTES", 50_000)
    done = training(by_colour, 30, backbone=backbone)
    assert accuracy(done.train(), by_colour) == 1 and done.log.images_seen == 60


def test_the_rows_of_one_patient_are_held_out_together(tmp_path):
    rows = [colours(n) | {"patient_id": f"p{n % 12}"} for n in range(48)]
    examples, graph = transformed(tmp_path, rows, patient_id=records.Tensor("string"))
    groups = TrainingSet([f"{examples}/Split-train/*"], graph).groups
    assert len(set(groups)) == 12 and (groups[:12] == groups[12:24]).all()


def test_a_detector_has_room_for_more_boxes_than_its_images_have_objects(tmp_path):
    crowd = {"boxes": [[0, 0, 1, 1]] * 144, "box_labels": [0] * 144}
    features = {"boxes": records.Boxes(), "box_labels": records.Label(["dot"], (None,))}
    uris = transformed(tmp_path, [{"image": picture(0, 0)} | crowd] * 2, **features)
    assert training(uris, backbone="none").most_boxes == 220


def test_a_rare_class_must_win_by_more_in_training():
    even, loss = np.zeros((1, 2), np.float32), WithMargins([90, 10], logits=True)
    assert [float(loss(np.array([i]), even)) for i in (0, 1)] == pytest.approx(-np.log([0.9, 0.1]))
