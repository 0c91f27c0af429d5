"""The built-in Trainer module, on generated pictures of one red or green rectangle."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tfx.components.trainer.fn_args_utils import FnArgs

from shardsmith import records
from shardsmith.components import ImageExampleGen, ImageTransform, Recipe, model_inputs
from shardsmith.components.serving.description import ModelDescription
from shardsmith.components.serving.served_model import served
from shardsmith.components.tasks import TASKS
from shardsmith.pipelines.trainer import Training, run_fn
from shardsmith.records.errors import ShardsmithError
from shardsmith.records.targets.classes import Classes

from ..components.running import run
from ..pictures import encoded
from .tiny_backbones import write_resnet

RECIPES = {
    "classification": Recipe(size=32, normalize="-1..1"),
    "multilabel": Recipe(size=32, normalize="-1..1"),
    "segmentation": Recipe(size=(32, 48), normalize="-1..1", layout="CHW"),
    "detection": Recipe(size=48, normalize="-1..1", fit="pad"),
}


def scene(index):
    """Every kind of annotation of one picture. `shift` is a column that tells the class too."""
    random, label = np.random.default_rng(index), index % 2
    top, left = random.integers(0, 16), random.integers(0, 28)
    image, mask = random.integers(0, 40, (32, 48, 3), np.uint8), np.zeros((32, 48), np.uint8)
    image[top : top + 16, left : left + 20, label] = 255
    mask[top : top + 16, left : left + 20] = 1
    return {
        "image": image,
        "shift": float(label),
        "label": label,
        "labels": [1] if label else [],
        "mask": mask,
        "boxes": np.float32([[top, left, top + 16, left + 20]]) / np.float32([32, 48] * 2),
        "box_labels": [label],
        "box_ignored": [False],
    }


def columns(inputs):
    return {"shift": inputs["shift"] * 2 - 1}


def by_column_alone(shape, count):
    inputs = {"image": keras.Input(shape), "shift": keras.Input((1,))}
    blind = keras.layers.GlobalAveragePooling2D()(inputs["image"]) * 0
    joined = keras.layers.Concatenate()([blind, inputs["shift"]])
    return keras.Model(inputs, keras.layers.Dense(count, kernel_initializer="zeros")(joined))


def by_unknown_column(shape, count):
    model = by_column_alone(shape, count)
    return keras.Model({"image": model.input["image"], "age": model.input["shift"]}, model.output)


def channels_first_at_a_quarter(shape, count):
    inputs = keras.Input(shape)
    cells = keras.layers.AveragePooling2D(4)(keras.layers.Permute((2, 3, 1))(inputs))
    return keras.Model(inputs, keras.layers.Permute((3, 1, 2))(keras.layers.Dense(count)(cells)))


def named_logits(shape, count):
    model = channels_first_at_a_quarter(shape, count)
    return keras.Model(model.input, {"logits": model.output})


def not_finite(shape, count):
    inputs = keras.Input(shape)
    scores = keras.layers.Dense(count)(keras.layers.GlobalAveragePooling2D()(inputs))
    return keras.Model(inputs, keras.ops.log(-keras.ops.abs(scores)))


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return write_resnet(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="module")
def transformed(tmp_path_factory):
    """The uris of a task's transformed examples and of their graph."""

    @functools.cache
    def uris(task):
        folder = tmp_path_factory.mktemp(task)
        features = TASKS[task].target.features(Classes.of(["red", "green"]))
        features |= {"image": records.Image("png"), "shift": records.Tensor("float32")}
        for split, numbers in [("train", range(24)), ("eval", range(100, 108))]:
            rows = [{key: scene(number)[key] for key in features} for number in numbers]
            records.write(rows, folder / "data", split=split, features=features, progress=False)
        source = ImageExampleGen(folder / "data")
        own = columns if task == "classification" else None
        step = ImageTransform(**source.outputs, recipe=RECIPES[task], preprocessing_fn=own)
        outputs = run(folder, source, step)["ImageTransform"]
        return outputs["transformed_examples"], outputs["transform_graph"]

    return uris


@pytest.fixture
def arguments(transformed, tmp_path):
    def fn_args(task, steps, **options):
        examples, graph = transformed(task)
        return FnArgs(
            train_files=[f"{examples}/Split-train/*"],
            transform_graph_path=graph,
            train_steps=steps,
            model_run_dir=str(tmp_path),
            serving_model_dir=str(tmp_path / "model"),
            custom_config={"options": options},
        )

    return fn_args


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classification", "multilabel", "segmentation"])
def test_a_head_learns_on_a_frozen_backbone(task, arguments, transformed, backbone):
    model = Training(arguments(task, 61, backbone=backbone)).train()
    (batch,) = model_inputs(*transformed(task), "eval")
    scores, truth = model(batch["image"]).numpy(), batch[TASKS[task].target.class_key].numpy()
    said = scores > 0 if task == "multilabel" else scores.argmax(-1)
    assert said.shape == truth.shape and np.mean(said == truth) > 0.9


def test_fine_tuning_alone_changes_the_backbone_and_not_its_statistics(arguments, backbone):
    frozen, tuned = (
        Training(arguments("classification", 1, backbone=backbone, fine_tune_steps=steps))
        .train()
        .get_layer("backbone")
        for steps in (0, 2)
    )
    pairs = zip(frozen.weights, tuned.weights, strict=True)
    assert {old.name for old, new in pairs if not np.array_equal(old, new)} == {"kernel"}


@pytest.mark.slow
@pytest.mark.parametrize("pretrained", [False, True])
def test_a_served_detector_finds_objects_in_the_requests_frame(pretrained, arguments, backbone):
    fn_args = arguments("detection", 149, backbone=backbone if pretrained else "none")
    run_fn(fn_args)
    scenes, scorer = [scene(number) for number in range(100, 108)], TASKS["detection"].scorer()
    with served(fn_args.serving_model_dir, optimized=False) as model:
        files = [encoded(Image.fromarray(one["image"]).resize((96, 64))) for one in scenes]
        answers = model("serving_default", files)
    for index, one in enumerate(scenes):
        scorer.add(one, {key: values[index] for key, values in answers.items()})
    assert scorer.result().metrics["ap50"] > 0.9
    assert answers["class_name"][:2, 0].tolist() == [b"red", b"green"]
    (threshold,) = ModelDescription.find(fn_args.serving_model_dir).thresholds
    assert answers["confident"].tolist() == (answers["scores"] >= threshold).sum(1).tolist()
    assert answers["confident"].sum() < 12 < answers["count"].sum()


@pytest.mark.slow
@pytest.mark.parametrize("build", [channels_first_at_a_quarter, named_logits])
def test_a_segmenter_may_answer_as_hugging_faces_do(build, arguments):
    fn_args = arguments("segmentation", 40, model=f"{__name__}.{build.__name__}", learning_rate=0.1)
    run_fn(fn_args)
    one = scene(100)
    with served(fn_args.serving_model_dir, optimized=False) as model:
        (mask,) = model("serving_default", [encoded(Image.fromarray(one["image"]))])["mask"]
    assert mask.shape == (32, 48) and np.mean(mask == one["mask"]) > 0.9


@pytest.mark.slow
def test_a_model_of_image_and_columns_is_trained_and_served(arguments):
    fn_args = arguments("classification", 5, model=f"{__name__}.by_column_alone")
    run_fn(fn_args)
    files = [encoded(Image.fromarray(scene(0)["image"]))] * 2
    with served(fn_args.serving_model_dir, optimized=False) as model:
        answer = model("serving_default", {"image_bytes": files, "shift": [1.0, 0.0]})
    assert answer["class_name"].tolist() == [b"green", b"red"]


@pytest.mark.parametrize(
    "build, cause", [(not_finite, "not finite .nan. at step 1"), (by_unknown_column, "named 'age'")]
)
def test_a_model_that_cannot_learn_is_not_exported(build, cause, arguments, tmp_path):
    with pytest.raises(ShardsmithError, match=cause):
        run_fn(arguments("classification", 5, model=f"{__name__}.{build.__name__}"))
    assert not (tmp_path / "model").exists()


def test_several_labels_are_multi_hot(transformed):
    (batch,) = model_inputs(*transformed("multilabel"), "eval", augment="turn,color")
    assert batch["labels"].dtype == tf.float32
    assert batch["labels"].numpy().tolist() == [[0, 0], [0, 1]] * 4


def test_a_function_of_ones_own_augments(transformed):
    def images(augment):
        batches = model_inputs(*transformed("multilabel"), batch_size=12, augment=augment, seed=1)
        return np.array([batch["image"] for batch in batches])

    def brighter(batch, seed):
        return {"image": batch["image"] + tf.random.stateless_uniform([], seed)}

    plain = images(False)
    np.testing.assert_array_equal(images(lambda batch: batch | {"image": -batch["image"]}), -plain)
    first, second = (images(brighter) - plain).mean((1, 2, 3, 4))
    assert first != second and min(first, second) > 0
    with pytest.raises(ShardsmithError, match="'blur'; choose from flip, turn, zoom, color"):
        images(["flip", "blur"])
