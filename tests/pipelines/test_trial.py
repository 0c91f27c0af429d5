import importlib.util
import os
from unittest import mock

import keras
import keras_hub
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from shardsmith.components.tasks import TASKS
from shardsmith.components.training.backbones import load_backbone, normalization_of
from shardsmith.pipelines import Settings
from shardsmith.pipelines.training_options import TrainingOptions
from shardsmith.pipelines.trial import backbone_fingerprint, try_training
from shardsmith.records.errors import ShardsmithError

from ..pictures import noise
from .command import shardsmith
from .tiny_backbones import write_resnet, write_transformer


def pooled(shape, count, batch_size=None, last=None):
    last = last or layers.Identity()
    pool = layers.GlobalAveragePooling2D()
    return keras.Sequential([keras.Input(shape, batch_size), pool, layers.Dense(count), last])


def keras_2(shape, count):
    import tf_keras

    return tf_keras.Sequential([tf_keras.Input(shape), tf_keras.layers.Dense(count)])


def declared_batch(shape, count):
    return pooled(shape, count, batch_size=8)


def reshaped_batch(shape, count):
    return pooled(shape, count, last=layers.Lambda(lambda x: tf.reshape(x, [8, count])))


def one_class_more(shape, count):
    return pooled(shape, count + 1)


def no_arguments():
    pass


def nothing(shape, count):
    pass


@pytest.mark.parametrize(
    "build, task, cause",
    [
        (keras_2, None, "Keras 2 model.*import keras"),
        (declared_batch, None, "fixed batch size 8"),
        (reshaped_batch, None, "fixed batch size"),
        (no_arguments, None, "takes 0 positional arguments"),
        (nothing, None, "returns NoneType"),
        (one_class_more, "classification", r"returns \(4,\) for one image"),
        (pooled, "segmentation", r"\(16, 16, 3\)"),
        (pooled, "detection", "trainer="),
    ],
)
def test_a_model_that_cannot_be_trained_is_refused_with_the_cause(build, task, cause):
    with pytest.raises(ShardsmithError, match=cause):
        try_training(Settings(model=f"{__name__}.{build.__name__}", size=16), task, 3)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"model": "a.b", "backbone": "c"}, "would not be used"),
        ({"fine_tune_steps": 3, "backbone": "None"}, "name one with backbone="),
        ({"augment": False, "augment_with": "flip"}, "no effect"),
        ({"augment_with": "flip,blur"}, "'flip', 'turn', 'zoom' or 'color'"),
    ],
)
def test_options_that_cannot_take_effect_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        TrainingOptions(**options)


def test_a_given_rate_reaches_the_trainer_even_if_it_is_the_default():
    options = Settings(backbone="b", learning_rate=3e-3, augment_with="Turn, color").for_trainer()
    assert options["learning_rate"] == 3e-3 and options["batch_size"] is None
    assert options["augment_with"] == ["turn", "color"]


def test_a_backbone_brings_its_normalisation_and_its_files_are_fingerprinted(tmp_path):
    settings = Settings(backbone=write_resnet(tmp_path), size=(20, 30))
    assert try_training(settings, None, None) == ((0.5, 0.5, 0.25), (0.5, 0.5, 0.5))
    before = backbone_fingerprint(settings.backbone)
    weights = tmp_path / "model.weights.h5"
    kept = weights.stat()
    weights.touch()
    assert backbone_fingerprint(settings.backbone) == before
    weights.write_bytes(bytes(kept.st_size))
    os.utime(weights, ns=(kept.st_atime_ns, kept.st_mtime_ns))
    assert backbone_fingerprint(settings.backbone) != before
    with pytest.raises(ShardsmithError, match="Cannot use backbone="):
        try_training(settings, None, None)


def test_a_transformers_tokens_become_a_grid_of_any_shape(tmp_path):
    name = write_transformer(tmp_path)
    for size, grid in [((96, 130), (12, 16)), ((32, 32), (12, 12))]:
        assert load_backbone(name, size, TASKS["segmentation"]).outputs[1].shape[1:3] == grid
    limited = load_backbone(name, (800, 400), TASKS["segmentation"], is_limited=True)
    assert limited.outputs[1].shape[1:3] == (35, 17)
    assert try_training(Settings(backbone=name, size=32), "classification", 2) == "imagenet"
    (tmp_path / "preprocessor_config.json").write_text(
        '{"image_mean": [0.5, 0.5, 0.5], "image_std": [1, 1, 1]}'
    )
    assert try_training(Settings(backbone=name, size=32), None, None) == ((0.5,) * 3, (1,) * 3)


def test_a_square_grid_has_the_features_that_kerashub_computes(tmp_path):
    name, images = write_transformer(tmp_path, 96), keras.random.normal((1, 96, 96, 3), seed=0)
    theirs = keras_hub.models.Backbone.from_preset(name)({"images": images})
    ours = load_backbone(name, (96, 96), TASKS["segmentation"])(images)[1]
    np.testing.assert_allclose(np.reshape(ours, (1, 144, 8)), theirs[:, 1:], atol=1e-5)


def test_a_default_backbone_that_cannot_be_fetched_stops_the_run_before_any_work(tmp_path):
    for seed, name in enumerate("ab" * 4):
        (tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
        noise(seed=seed).save(tmp_path / f"data/{name}/{seed}.png")
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    with mock.patch.dict(os.environ, offline):
        done = shardsmith("run", "--data", "data", cwd=tmp_path)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "--backbone FOLDER" in done.stderr and "--backbone none" in done.stderr
    assert not (tmp_path / "out/pipeline").exists()


def test_a_vit_that_does_not_name_its_normalisation_is_not_given_imagenets(tmp_path):
    sizes = {"num_layers": 1, "hidden_dim": 8, "num_heads": 1, "mlp_dim": 8}
    keras_hub.models.ViTBackbone((32, 32, 3), 8, **sizes).save_to_preset(str(tmp_path))
    given = {"backbone": str(tmp_path), "size": 32}
    with pytest.raises(ShardsmithError, match=r"does not say how .* preprocessor_config\.json"):
        try_training(Settings(**given), None, None)
    assert try_training(Settings(**given, normalize="-1..1"), None, None) is None
    (tmp_path / "preprocessor_config.json").write_text('{"do_normalize": false}')
    assert try_training(Settings(**given), None, None) == "0..1"


@pytest.mark.parametrize("family", ["densenet", "resnet_v2"])
def test_the_last_level_is_the_backbones_own_output(tmp_path, family):
    if family == "densenet":
        backbone = keras_hub.models.DenseNetBackbone([1, 1], growth_rate=4)
    else:
        backbone = keras_hub.models.ResNetBackbone(
            [64], [3], [64, 32], [1, 1], [1, 2], "basic_block", use_pre_activation=True
        )
    backbone.save_to_preset(str(tmp_path))
    images = keras.random.normal((1, 32, 32, 3), seed=0)
    levels = load_backbone(str(tmp_path), (32, 32), TASKS["segmentation"])(images)
    assert len(levels) == 2
    np.testing.assert_allclose(levels[-1], backbone(images), atol=1e-6)


def test_an_unknown_backbone_and_a_missing_extra_are_refused(tmp_path, monkeypatch):
    settings = Settings(backbone=str(tmp_path / "none"))
    with pytest.raises(ShardsmithError, match=r"none.*Unknown preset.*such as hf://"):
        try_training(settings, None, None)
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n: None if n == "keras_hub" else find(n)
    )
    with pytest.raises(ShardsmithError, match=r"\[tfx\] extra"):
        try_training(settings, None, None)


@pytest.mark.slow
def test_resnet_18_is_downloaded_with_its_levels_and_normalisation():
    name = "hf://timm/resnet18.a1_in1k"
    levels = load_backbone(name, (64, 96), TASKS["detection"]).outputs
    assert [level.shape[1:3] for level in levels] == [(16, 24), (8, 12), (4, 6), (2, 3)]
    assert normalization_of(name) == ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
