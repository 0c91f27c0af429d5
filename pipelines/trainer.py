"""The Trainer module of the ready-made pipeline, which any other pipeline may name too."""

from __future__ import annotations

import math
import os
import tempfile
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tfx.components.trainer.fn_args_utils import FnArgs

from ..components import export_model
from ..components.executor import memo_folder
from ..components.serving.provenance import without_secrets
from ..components.tasks import TASKS
from ..components.tasks.task import MOST_BOXES, Pace
from ..components.training import budget
from ..components.training.backbones import digest_of, load_backbone, normalization_of, unfreeze
from ..components.training.course import Course, Lesson
from ..components.training.drawing_order import hold_out
from ..components.training.held_out import HeldOut
from ..components.training.learners import HeadOnBackbone, Learner, WholeNetwork
from ..components.training.log import TrainingLog
from ..components.training.own_model import build_own_model, check_trainable
from ..components.training.training_set import TrainingSet
from ..components.transform.preprocessing import Preprocessing
from ..components.transform.recipe import Recipe, declared_statistics
from ..records.errors import ShardsmithError
from ..records.store.memo import memo_in
from .training_options import DEFAULT_BACKBONE, DEFAULT_NORMALIZATION, TrainingOptions

_WHOLE_NETWORK = Pace(batch_size=8, learning_rate=3e-3, steps=600, pixels=300_000_000)
# Its rate is the share of its size by which a step may move a tensor; 1e-3 spoils ResNet-18.
_FINE_TUNING = Pace(batch_size=8, learning_rate=3e-4, steps=400, pixels=300_000_000)
_FINE_TUNING_PIXELS, _FEWEST_FINE_TUNING_STEPS = 400_000, 40  # the first of a batch
# Fewer steps leave nothing for a held-out slice to decide.
_FEWEST_STEPS_TO_DECIDE = 20
# The most examples in that slice, with labels and with masks or boxes; and for each second allowed.
_MOST_HELD_OUT, _HELD_OUT_A_SECOND = (1000, 100), (0.5, 0.2)
# Mirror images would double the work on a backbone, and add little to more images than these.
_MOST_TO_MIRROR = 2000


def run_fn(fn_args: FnArgs) -> None:
    """Trains and exports as `fn_args.custom_config["options"]`, which are `TrainingOptions`, say.

    What they and `fn_args.train_steps` leave open is chosen from the data. The folder under the
    key "memo", if any, keeps a backbone's features for later runs.

    Raises ShardsmithError if there is nothing to learn, the model does not suit the task, or the
    loss is not finite.
    """
    training = Training(fn_args)
    model = training.train()
    export_model(
        model,
        fn_args.transform_graph_path,
        fn_args.serving_model_dir,
        logits=training.logits,
        thresholds=training.log.thresholds,
        most_boxes=training.most_boxes,
    )
    training.log.save(fn_args.serving_model_dir)
    with tf.summary.create_file_writer(fn_args.model_run_dir).as_default():
        for point in training.log.curve:
            tf.summary.scalar("loss", point.loss, point.step)
            if point.score is not None:
                tf.summary.scalar(f"held_out_{training.log.metric}", point.score, point.step)


class Training:
    """One run of `run_fn`, up to the trained Keras model.

    Attributes:
        logits: Whether that returns logits.
        most_boxes: How many boxes an answer has room for.
        log: What was chosen, and how it went.
    """

    def __init__(self, fn_args: FnArgs) -> None:
        self.args, self.config = fn_args, fn_args.custom_config or {}
        self.options = TrainingOptions(**self.config.get("options", {}))
        self.preprocessing = Preprocessing.load(fn_args.transform_graph_path)
        self.size, self.class_count = self.preprocessing.size, len(self.preprocessing.classes)
        if self.preprocessing.task is None or not self.class_count:
            raise ShardsmithError(
                "The records hold no labels, masks or boxes with named classes. Write them with "
                "records.Label(names) or Mask(names)."
            )
        self.task = TASKS[self.preprocessing.task]
        self.examples = TrainingSet(fn_args.train_files, fn_args.transform_graph_path)
        if not len(self.examples):
            raise ShardsmithError("The train split is empty, so there is nothing to learn from.")
        self.logits = True
        self.most_boxes = max(MOST_BOXES, 10 * math.ceil(0.15 * self.examples.most_objects))
        self.log = TrainingLog(backbone=without_secrets(self.options.pretrained), size=self.size)

    def train(self) -> keras.Model:
        """The trained model."""
        options = self.options
        keras.utils.set_random_seed(options.seed)
        if options.pretrained:
            return self._train_on_backbone(options.pretrained)
        if options.model:
            shape = self.preprocessing.input_shape
            model, forward = build_own_model(options.model, shape, self.class_count)
            check_trainable(forward(), self.task, self.size, self.class_count)
            self.logits = not self.task.gives_probabilities(
                lambda: self.task.as_expected(forward(), self.size, self.class_count)
            )
        else:
            model = new_network(self.preprocessing)
        learner = WholeNetwork(model, self.examples, self.task, options.seed)
        lesson = self._lesson(learner, _WHOLE_NETWORK, ("zoom",))
        course = self._course(lesson)
        course.learn(lesson, options.chooses_changes)
        course.finish(lesson)
        return model

    def _train_on_backbone(self, name: str) -> keras.Model:
        known, options, task = self.preprocessing, self.options, self.task
        backbone = load_backbone(name, self.size, task, is_limited=known.is_size_chosen)
        keeps = self.config.get("keeps_normalization")
        backbone = _in_layout(backbone, known, None if keeps else _renormalizing(known, name))
        backbone.trainable = False
        features = [keras.Input(output.shape[1:]) for output in backbone.outputs]
        head = keras.Model(features, task.head(features, self.size, self.class_count))
        images = keras.Input(known.input_shape)
        logits = head(keras.tree.flatten(backbone(images)))
        model = keras.Model(images, task.finished(logits, self.size))

        # The system's temporary folder is often memory.
        folder = self.args.model_run_dir if os.path.isdir(self.args.model_run_dir) else None
        with (
            tempfile.TemporaryDirectory(prefix=".features-", dir=folder) as passing,
            memo_in(memo_folder(self.config.get("memo")) or passing) as memo,
        ):
            memo = memo.about("features", digest_of(backbone, known.input_shape))
            learner = HeadOnBackbone(backbone, head, memo, self.examples, task, options.seed)
            lesson = self._lesson(learner, task.head_pace, ())
            course = self._course(lesson)
            course.learn(lesson, options.chooses_changes and len(self.examples) <= _MOST_TO_MIRROR)
            if tuning := self._fine_tuning(model, lesson, course, learner.seconds_an_image):
                lesson = tuning if course.fine_tune(tuning) else lesson
            course.finish(lesson)
        return model

    def _lesson(self, learner: Learner, pace: Pace, usual_changes: tuple[str, ...]) -> Lesson:
        options, pixels, count = self.options, math.prod(self.size), len(self.examples)
        size = options.batch_size or budget.batch_size_for(pace, pixels)
        steps = self.args.train_steps or budget.steps_for(pace, count, pixels, size)
        changes = usual_changes if options.chooses_changes else options.augment_with
        rate = options.learning_rate or pace.learning_rate
        return Lesson(learner, steps, size, rate, changes, self.logits)

    def _course(self, lesson: Lesson) -> Course:
        examples, seconds = self.examples, 60 * (self.options.minutes or math.inf)
        positions, held_out = np.arange(0), None
        if lesson.steps + (self.options.fine_tune_steps or 0) >= _FEWEST_STEPS_TO_DECIDE:
            moves, random = self.task.target.moves, np.random.default_rng(self.options.seed)
            most = min(_MOST_HELD_OUT[moves], _HELD_OUT_A_SECOND[moves] * seconds)
            positions = hold_out(examples.strata, examples.groups, int(most), random)
        if len(positions):
            held_out = HeldOut(examples, positions, self.task, self.logits, self.most_boxes)
            self.log.held_out, self.log.metric = len(positions), held_out.metric
        elif self.options.chooses_changes:
            self.log.reasons.append(
                "There are too few steps, images or groups to hold any out, so the last model is "
                "kept, and no image is mirrored."
            )
        pool = np.setdiff1d(np.arange(len(examples)), positions)
        return Course(pool, held_out, self.log, seconds, self.options.seed)

    def _fine_tuning(
        self, model: keras.Model, head: Lesson, course: Course, seconds_an_image: float
    ) -> Lesson | None:
        """The lesson for the whole model, if the user asks for one or allows the time for it."""
        options, pixels = self.options, math.prod(self.size)
        size = options.batch_size or min(max(_FINE_TUNING_PIXELS // pixels, 1), 8)
        steps = options.fine_tune_steps
        if steps is None and options.minutes and self.log.held_out:
            # Learning from an image costs about three times its features.
            if course.seconds_left >= _FEWEST_FINE_TUNING_STEPS * size * 3 * seconds_an_image:
                steps = budget.steps_for(_FINE_TUNING, len(self.examples), pixels, size)
            else:
                self.log.reasons.append("The time that is left does not allow fine-tuning.")
        if not steps:
            return None
        unfreeze(model)
        learner = WholeNetwork(model, self.examples, self.task, options.seed)
        rate = _FINE_TUNING.learning_rate * head.rate / self.task.head_pace.learning_rate
        changes = (*head.changes, "zoom") if options.chooses_changes else head.changes
        return Lesson(learner, steps, size, rate, changes, is_pretrained=True)


def new_network(preprocessing: Preprocessing) -> keras.Model:
    """The task's built-in network without a backbone, untrained."""
    shape, task = (*preprocessing.size, 3), TASKS[str(preprocessing.task)]
    return _in_layout(task.network(shape, len(preprocessing.classes)), preprocessing)


def _renormalizing(preprocessing: Preprocessing, backbone: str) -> Any:
    """A layer that gives a backbone its own normalisation, if the recipe measures one."""
    if preprocessing.recipe.normalize != "dataset":
        return None
    wanted = DEFAULT_NORMALIZATION if backbone == DEFAULT_BACKBONE else normalization_of(backbone)
    own = preprocessing.with_statistics(declared_statistics(Recipe(normalize=wanted)))
    shift = np.subtract(preprocessing.offset, own.offset) * own.scale
    return keras.layers.Rescaling(
        np.divide(own.scale, preprocessing.scale).tolist(), shift.tolist()
    )


def _in_layout(model: keras.Model, preprocessing: Preprocessing, first: Any = None) -> keras.Model:
    """A model of HWC images as one of the recipe's layout, behind the layer `first` if given."""
    if preprocessing.recipe.layout == "HWC" and first is None:
        return model
    images = inputs = keras.Input(preprocessing.input_shape)
    if preprocessing.recipe.layout == "CHW":
        images = keras.layers.Permute((2, 3, 1))(images)
    return keras.Model(inputs, model(first(images) if first else images))
