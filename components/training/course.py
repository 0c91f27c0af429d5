"""The course of a training: what is learnt in which order, and what the held-out slice decides.

1. The model learns from all but the slice. Midway, the slice says whether mirror images may join.
2. The best of its checkpoints is kept. Fine-tuning may follow, and is kept if it is better still.
3. Thresholds are chosen on the slice. Then, where data is scarce, the model learns from that too.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from .drawing_order import draws, evenly
from .fitting import Fitter
from .held_out import HeldOut
from .learners import Learner
from .log import Point, TrainingLog
from .progress import Progress

_CHECKPOINTS = 10
# Of the first part: when mirroring is tried. Of all steps and time: the share of the last part.
_MIRROR_TRIAL, _LAST_PART = 0.4, 0.2
_LAST_RATE, _WARM_UP = 0.25, 0.1
# Data is scarce if the slice is more than this share of it.
_SCARCE = 0.05
# Under a time limit, features may take this share of what is left.
_FOR_FEATURES = 0.55


@dataclass
class Lesson:
    """A learner, how it is trained, and how it is shown the images.

    `changes` are the random changes that it gets in any case. `is_pretrained` is as for `Fitter`.
    """

    learner: Learner
    steps: int
    batch_size: int
    rate: float
    changes: Collection[str]
    logits: bool = True
    is_pretrained: bool = False

    def __post_init__(self) -> None:
        self.fitter = Fitter(self.learner, logits=self.logits, pretrained=self.is_pretrained)


class Course:
    """Trains on `pool`, a part of the training set, and writes what it does into `log`.

    Args:
        held_out: The slice, if there is enough data for one.
        seconds: How long all of it may take.
    """

    def __init__(
        self,
        pool: np.ndarray,
        held_out: HeldOut | None,
        log: TrainingLog,
        seconds: float,
        seed: int,
    ) -> None:
        self._pool, self._held_out, self.log = pool, held_out, log
        self._deadline, self._random = time.monotonic() + seconds, np.random.default_rng(seed)
        self._seen: set[int] = set()
        self._score, self._steps_taken = -math.inf, 0
        self._takes_slice = bool(held_out and len(held_out.positions) > _SCARCE * len(pool))
        self._first_share = 1 - _LAST_PART * self._takes_slice
        self._progress, self._steps_in_all = Progress("Training"), 1

    @property
    def seconds_left(self) -> float:
        """Infinite without a limit."""
        return max(self._deadline - time.monotonic(), 1e-3)

    def learn(self, lesson: Lesson, tries_mirroring: bool) -> None:
        """The first part. The lesson's `changes` gain "flip" if the trial speaks for it."""
        learner, held_out = lesson.learner, self._held_out
        steps = lesson.steps - self._last_steps(lesson)
        pool = evenly(self._pool, learner.examples.strata, self._random)[
            : steps * lesson.batch_size
        ]
        if held_out:
            learner.prepare(held_out.positions, (), math.inf)
        ready = learner.prepare(pool, lesson.changes, _FOR_FEATURES * self.seconds_left)
        if ready < len(pool):
            self.log.reasons.append(f"There was time for {ready:,} of {len(self._pool):,} images.")
        self._pool = pool[:ready]
        self._steps_in_all = lesson.steps

        def try_mirroring() -> None:
            assert held_out
            if reason := held_out.against_mirroring(learner):
                self.log.reasons.append(f"Images are not mirrored: {reason}.")
            else:
                lesson.changes = ("flip", *lesson.changes)
                learner.prepare(self._pool, lesson.changes, _FOR_FEATURES * self.seconds_left)
                self.log.reasons.append("Images are mirrored, which lost no held-out class.")

        trial = try_mirroring if tries_mirroring and held_out else None
        self._run(lesson, self._pool, steps, self._first_share, trial=trial)
        self.log.augment_with = list(lesson.changes)

    def fine_tune(self, lesson: Lesson) -> bool:
        """Trains a network that holds the head and its backbone. Returns whether that is kept."""
        network, before = lesson.learner.network, self._score
        steps, share = lesson.steps - self._last_steps(lesson), self._first_share
        self._steps_in_all = self._steps_taken + lesson.steps
        self._progress = Progress("Fine-tuning")
        if not self._held_out:
            self._run(lesson, self._pool, steps, share)
            return True
        kept_before = self.log.kept_step
        self._score += 2 * self._held_out.margin  # so it must win, and not only draw
        self._run(lesson, self._pool, steps, share, network.get_weights())
        best = max(point.score or 0 for point in self.log.curve if point.part == "fine-tuning")
        helps = self.log.kept_step != kept_before
        self.log.reasons.append(
            f"Fine-tuning is {'kept' if helps else 'dropped'}: the held-out "
            f"{self._held_out.metric} is {best:.3f} with it, and {before:.3f} without."
        )
        return helps

    def finish(self, lesson: Lesson) -> None:
        """The last part, for the lesson whose model was kept."""
        if held_out := self._held_out:
            self.log.thresholds = held_out.scorer(lesson.learner).thresholds()
            if steps := self._last_steps(lesson):
                self._held_out, lesson.rate = None, lesson.rate * _LAST_RATE
                rest = self._random.permutation(self._pool)
                pool = np.concatenate([held_out.positions, rest])[: steps * lesson.batch_size]
                lesson.learner.prepare(held_out.positions, lesson.changes, self.seconds_left / 2)
                self._run(
                    lesson,
                    self._random.permutation(pool),
                    steps,
                    1.0,
                    part="with the held-out images",
                )
        self.log.images_seen = len(self._seen)

    def _last_steps(self, lesson: Lesson) -> int:
        return round(lesson.steps * _LAST_PART) if self._takes_slice else 0

    def _run(
        self,
        lesson: Lesson,
        pool: np.ndarray,
        steps: int,
        share_of_time: float,
        best: Any = None,
        *,
        trial: Callable[[], None] | None = None,
        part: str | None = None,
    ) -> None:
        """Takes `steps`, or fewer if the time runs out, at a rate that falls to zero.

        The network ends with the weights of its last checkpoint, unless an earlier one, or `best`,
        scores higher by more than luck.
        """
        learner, size, held_out = lesson.learner, lesson.batch_size, self._held_out
        order = draws(pool, steps * size, self._random)
        batches = iter(learner.batches(order, size, lesson.changes))
        label = part or ("fine-tuning" if lesson.is_pretrained else "training")
        points, losses, done, step = 2 if part else _CHECKPOINTS, [], 0.0, 0
        since, reached, seconds = None, 0.0, self.seconds_left * share_of_time
        while done < 1:
            rate = lesson.rate * (1 + math.cos(math.pi * done)) / 2
            if lesson.is_pretrained:
                rate *= min((done + 1 / steps) / _WARM_UP, 1)
            losses.append(lesson.fitter.step(next(batches), rate))
            self._seen.update(order[step * size : (step + 1) * size].tolist())
            step, self._steps_taken, before = step + 1, self._steps_taken + 1, done
            since = since or time.monotonic()  # the first step also builds the graph
            by_time = reached + (1 - reached) * (time.monotonic() - since) / seconds
            done = min(max(step / steps, by_time), 1)
            self._progress.reach(
                max(self._steps_taken / self._steps_in_all, by_time * share_of_time)
            )
            if int(done * points) > int(before * points):
                score = held_out.score(learner) if held_out else None
                loss, losses = float(np.mean(losses)), []
                self.log.curve.append(
                    Point(part=label, step=self._steps_taken, loss=loss, score=score)
                )
                if held_out and score is not None and score > self._score - held_out.margin:
                    best, self.log.kept_step = learner.network.get_weights(), self._steps_taken
                    self._score = max(self._score, score)
            if trial and done >= _MIRROR_TRIAL:
                trial()
                trial = None
                batches = iter(learner.batches(order[step * size :], size, lesson.changes))
                since, reached, seconds = None, done, self.seconds_left * share_of_time
                self._progress = Progress("Training")
        if best is not None:
            learner.network.set_weights(best)
        if lesson.is_pretrained:
            self.log.fine_tune_steps += step
        else:
            self.log.steps += step
