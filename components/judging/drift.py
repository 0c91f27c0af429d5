"""Compares new examples with those that the served model was trained on.

Each measure sorts the examples into a few bins. It has drifted if TFDV's comparator finds that the
shares have moved far, and some bin's has moved further than chance would take it.
"""

from __future__ import annotations

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pydantic

from ...records.auditing.examination import Examination
from ...records.sources.suggest.groups import names_a_group
from ..serving.provenance import Spread

_SAMPLE = 500
# In shares, and in standard errors: chance goes that far in one bin of two thousand.
_LEAST_MOVE, _BEYOND_CHANCE = 0.1, 3.5
# Sizes and brightness that differ by less than this share count as the same.
_SLACK = 0.05
# A rarer text is not stored, not even as a hash.
_COMMON_SHARE, _COMMON_COUNT = 0.05, 5
_MOST_NAMED = 3  # of the classes or texts that moved
_MOST_CODES = 10  # so few whole numbers are taken for texts
_CLASSES, _OTHER, _MISSING = "classes", "other values", "gaps"
_OF_IMAGES = ("height", "width", "brightness")

Observed = dict[str, list[Any]]
"""By measure, each example's value: a number, a text, the shares of its classes, or None."""


class Drift(pydantic.BaseModel):
    """`what` moved most in a measure, as it was `before` and is `now`."""

    what: str
    before: str
    now: str
    has_moved: bool


def observe(found: Examination, positions: Sequence[int]) -> Observed:
    """The measures of a sample of the examples at `positions`."""
    observed: Observed = defaultdict(list)
    for position in positions[:: -(-len(positions) // _SAMPLE) or 1]:
        place, seen = found.place(position), found.prints[position]
        for name, value in zip(_OF_IMAGES, [*seen["size"], seen["grey"].mean()], strict=True):
            observed[name].append(float(value))
        split, row = place.split, place.row()
        for name in split.columns:
            if name not in _OF_IMAGES and not names_a_group(name, None):
                observed[f"the column {name!r}"].append(_cell(row[name]))
        for target in split.targets[:1]:
            names, counts = split.classes.by_id, target.counts(row)
            del counts[split.classes.fill if "mask" in target.keys else -1]
            shares = {names.get(i, str(i)): count / counts.total() for i, count in counts.items()}
            observed[_CLASSES].append(shares)
    return dict(observed)


def profile_of(observed: Observed) -> dict[str, Spread]:
    """What a version keeps of its data. A column in which no value recurs only names things."""
    profile = {}
    for name, values in observed.items():
        given = [value for value in values if value is not None]
        if name == _CLASSES:
            profile[name] = _spread(values)
        elif given and (isinstance(given[0], float) or len(set(given)) < len(given)):
            are_codes = isinstance(given[0], int) and len(set(given)) <= _MOST_CODES
            is_text = are_codes or isinstance(given[0], str)
            profile[name] = _of_texts(values) if is_text else _of_numbers(name, values)
    return profile


def drift_of(profile: Mapping[str, Spread], observed: Observed) -> list[Drift]:
    """Rows for each measure that the profile and the new examples both have."""
    pairs = {}
    for name in (name for name in profile if name in observed):
        before, values = profile[name], observed[name]
        if name != _CLASSES:
            values = [{_bin(value, before.edges, before.bins): 1} for value in values]
        pairs[name] = before, _spread(values)
    far, rows = _far_apart(pairs), []
    for name, (before, now) in pairs.items():
        moves = {key: _move(before, now, key) for key in sorted({*before.bins, *now.bins})}
        ranked = sorted(moves, key=moves.__getitem__, reverse=True)
        moved = [key for key in ranked if name in far and moves[key] > _BEYOND_CHANCE]
        for key in moved[: 1 if before.edges else _MOST_NAMED] or ranked[:1]:
            what, was, now_is = _described(name, key, before, now, observed[name])
            rows.append(Drift(what=what, before=was, now=now_is, has_moved=bool(moved)))
    return rows


def _described(
    name: str, key: str, before: Spread, now: Spread, values: list[Any]
) -> tuple[str, str, str]:
    """A change in the bin `key`, in words and two figures; for numbers, their median."""
    numbers = [value for value in values if isinstance(value, int | float)]
    if before.median is not None and numbers and key not in (_MISSING, _OTHER):
        was, now_is = (f"{value:.4g}" for value in (before.median, np.median(numbers)))
        if was != now_is or before.bins == now.bins:
            return f"the median {'' if name in _OF_IMAGES else 'of '}{name}", was, now_is
    was, now_is = (f"{each.bins.get(key, (0, 0))[0]:.0%}" for each in (before, now))
    return f"the share of {_named(key, name, before, values)}", was, now_is


def _cell(stored: Any) -> Any:
    value = next(iter(np.ravel(np.asarray(stored, object)).tolist()), None)
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes | bool):
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _of_numbers(name: str, values: list[Any]) -> Spread:
    slack = _SLACK * (name in _OF_IMAGES)
    quartiles = np.quantile([value for value in values if value is not None], [0.25, 0.5, 0.75])
    low, median, high = (float(f"{q:.4g}") for q in quartiles * [1 - slack, 1, 1 + slack])
    spread = _spread([{_bin(value, (low, high), ()): 1} for value in values])
    return spread.model_copy(update={"edges": (low, high), "median": median})


def _of_texts(values: list[Any]) -> Spread:
    least = max(_COMMON_SHARE * len(values), _COMMON_COUNT)
    common = {_hashed(text) for text, count in Counter(values).items() if count >= least}
    return _spread([{_bin(value, None, common): 1} for value in values])


def _bin(value: Any, edges: tuple[float, float] | None, known: Collection[str]) -> str:
    if value is None:
        return _MISSING
    if edges and not isinstance(value, str):
        return "low" if value < edges[0] else "high" if value > edges[1] else "middling"
    return _hashed(value) if _hashed(value) in known else _OTHER


def _hashed(value: Any) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:8]


def _named(key: str, name: str, before: Spread, values: list[Any]) -> str:
    if name == _CLASSES:
        return f"the class {key!r}"
    if key in (_MISSING, _OTHER) or before.edges:
        return f"{key}{' values' * (key not in (_MISSING, _OTHER))} in {name}"
    text = next((repr(value[:60]) for value in map(str, values) if _hashed(value) == key), None)
    return f"{text or 'a value that is gone'} in {name}"


def _spread(shares: Sequence[Mapping[str, float]]) -> Spread:
    sums: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for key, share in (item for example in shares for item in example.items()):
        sums[key] += np.array([share, share**2]) / len(shares)
    bins = {key: (round(m, 5), round(max(s - m**2, 0), 5)) for key, (m, s) in sorted(sums.items())}
    return Spread(count=len(shares), bins=bins)


def _move(before: Spread, now: Spread, key: str) -> float:
    """How far a bin's share has moved, in standard errors; of two estimates, by the larger."""
    (one, one_varies), (other, other_varies) = (
        each.bins.get(key, (0, 0)) for each in (before, now)
    )
    m, n = before.count, now.count
    together = (m * one_varies + n * other_varies + m * n / (m + n) * (one - other) ** 2) / (m + n)
    variance = max(together * (1 / m + 1 / n), one_varies / m + other_varies / n)
    return abs(one - other) / math.sqrt(variance) if variance else 0.0


def _far_apart(pairs: Mapping[str, tuple[Spread, Spread]]) -> set[str]:
    """The measures that TFDV's drift comparator finds, by the largest change in a bin's share."""
    import tensorflow_data_validation as tfdv
    from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

    schema = schema_pb2.Schema()
    lists = [
        statistics_pb2.DatasetFeatureStatisticsList(datasets=[{"num_examples": 1}]) for _ in "ab"
    ]
    for name, spreads in pairs.items():
        feature = schema.feature.add(name=name, type=schema_pb2.BYTES)
        feature.drift_comparator.infinity_norm.threshold = _LEAST_MOVE
        for statistics, spread in zip(lists, spreads, strict=True):
            found = statistics.datasets[0].features.add(path={"step": [name]}, type="STRING")
            found.string_stats.common_stats.num_non_missing = 1
            for key, (share, _) in spread.bins.items():
                found.string_stats.rank_histogram.buckets.add(label=key, sample_count=share)
    result = tfdv.validate_statistics(lists[1], schema, previous_statistics=lists[0])
    return {
        info.path.step[0]
        for info in result.drift_skew_info
        if any(found.value > found.threshold for found in info.drift_measurements)
    }
