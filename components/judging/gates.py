"""What a model must reach to be pushed. Nothing heavy is imported, so `--help` lists it."""

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from ...records.errors import ShardsmithError, option

Metrics = Mapping[str, float]
Kind = Literal[
    "no_better_than_guessing",
    "no_baseline",
    "class_lost",
    "worse_on_shared_classes",
    "leak",
    "label_conflict",
    "class_without_eval",
    "class_never_found",
    "not_scored",
    "drift",
]
"""The kinds of warning."""
_ROUNDING = 1e-9
_OF_A_CLASS = ("recall", "precision", "f1")


def _by_metric(given: Any) -> Any:
    """Floors by name, from a mapping, or from texts such as "f1=0.8" and "recall:Cat=0.5"."""
    if isinstance(given, Mapping):
        given = [f"{name}={floor}" for name, floor in given.items()]
    floors: dict[str, float] = {}
    for text in given if isinstance(given, list | tuple) else [given]:
        found = re.fullmatch(
            r"(?is)\s*(\w[\w -]*)(?::(.+))?=\s*(\d*\.?\d+(?:e-\d+)?)\s*", str(text)
        )
        if not found or float(found[3]) > 1:
            raise ValueError("a gate is METRIC=VALUE with a value in 0..1, such as f1=0.8")
        name = re.sub("[ -]", "_", found[1].strip().lower())
        if found[2] and name not in _OF_A_CLASS:
            raise ValueError(f"a class has {', '.join(_OF_A_CLASS)}, as in recall:CLASS=0.5")
        name += f":{found[2].strip()}" if found[2] else ""
        floors[name] = max(float(found[3]), floors.get(name, 0))
    return floors


def _kinds(given: Any) -> Any:
    """Kinds of warning, from one or several texts, each of which may list some with commas."""
    texts = given if isinstance(given, list | tuple | set | frozenset) else [given]
    kinds = re.findall(r"[^\s,]+", ",".join(map(str, texts)).lower().replace("-", "_"))
    for kind in set(kinds).difference(get_args(Kind)):
        raise ValueError(f"{kind!r} is none of {', '.join(get_args(Kind))}")
    return sorted(set(kinds))


def _floor_option(metric: str, floor: float) -> str:
    return option("min", f"{metric}={floor:g}")


class Gates(BaseModel):
    """The options that decide a push."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    min: Annotated[dict[str, float], BeforeValidator(_by_metric)] = Field(
        default={},
        description="Push only at this score, as METRIC=VALUE or recall:CLASS=VALUE; repeatable.",
    )
    max_drop: float = Field(
        default=0.01,
        ge=0,
        le=1,
        description="How far a metric may fall below the last pushed model.",
    )
    allow: Annotated[tuple[Kind, ...], BeforeValidator(_kinds)] = Field(
        default=(), description="A kind of warning that does not stop this push; repeatable."
    )
    strict: bool = Field(default=False, description="Every warning stops the push.")

    def __hash__(self) -> int:
        return hash(self.model_dump_json())  # pydantic's own would fail on the dict `min`

    def require_known_metrics(self) -> None:
        """Raises ShardsmithError for a floor on a metric that no task has."""
        from ..tasks import TASKS

        known = sorted({name for task in TASKS.values() for name in task.metrics})
        self.require_among(known, f"the metrics are {', '.join(known)}.")

    def require_among(self, metrics: Collection[str], explanation: str) -> None:
        """Raises ShardsmithError, which ends in `explanation`, for a floor on none of `metrics`."""
        for name, floor in self.min.items():
            if name not in metrics and not (metrics and ":" in name):
                given = _floor_option(name, floor)
                raise ShardsmithError(f"{given} cannot be applied: {explanation}")

    def require_classes(self, classes: Collection[str]) -> None:
        """Raises ShardsmithError for a floor on a class that is none of `classes`, if any are."""
        for name, floor in self.min.items():
            if classes and (wanted := name.partition(":")[2]) and wanted not in classes:
                near = difflib.get_close_matches(wanted, classes, 5, 0)
                raise ShardsmithError(
                    f"{_floor_option(name, floor)} cannot be applied: the data has no such class. "
                    f"The nearest are {', '.join(map(repr, near))}."
                )

    def missed_floors(self, overall: Metrics, by_class: Mapping[str, Metrics] = {}) -> list[str]:
        """A sentence for each floor that the metrics, or those of a class by name, do not reach."""
        missed, metrics = [], dict(overall)
        for class_name, figures in by_class.items():
            if figures["support"]:
                metrics |= {f"{name}:{class_name}": figures[name] for name in _OF_A_CLASS}
        for name, floor in self.min.items():
            given = _floor_option(name, floor)
            if name not in metrics:
                lacking = (
                    "eval has no example of it" if ":" in name else "the model has no such score"
                )
                missed.append(f"{given} cannot be applied: {lacking}.")
            elif not metrics[name] >= floor:
                missed.append(f"{name} {metrics[name]:.3f} is below {given}.")
        return missed

    @property
    def allowed_drop(self) -> float:
        """`max_drop`, with room for the rounding of a difference."""
        return self.max_drop + _ROUNDING

    def drops(self, metrics: Metrics, baseline: Metrics, guarded: Collection[str]) -> list[str]:
        """A sentence for each `guarded` metric that fell too far below the `baseline`'s."""
        return [
            f"{name} {metrics[name]:.3f} is below the last pushed model's {baseline[name]:.3f} by "
            f"more than {option('max_drop', self.max_drop)}."
            for name in guarded
            if baseline[name] - metrics[name] > self.allowed_drop
        ]
