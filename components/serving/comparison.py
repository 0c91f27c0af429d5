"""Compares a served model with training, example by example."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from ...records.errors import ShardsmithError
from ...records.reading.reader import read
from ..training.inputs import model_inputs
from ..transform.columns import ids_of, lists, plain_spec, scalars
from ..transform.preprocessing import Preprocessing
from .servable import unbatched
from .served_model import Batch, ServedModel

_SCORES = "model_outputs"
# A network costs far more than preprocessing, so it answers about this many pixels of each split.
_ANSWERED_PIXELS = 2**19
# Float32 columns cannot be held to the last bit. A server's optimiser turns a division into a
# multiplication, and `log` or `exp` round a value differently by its place in the batch.
_ROUNDING = 1e-5


class SkewComparison:
    """Sends raw examples to a model, and holds its tensors against those that training read."""

    def __init__(
        self,
        model: ServedModel,
        examples_uri: str | list[str],
        training_uri: str | list[str],
        graph_uri: str,
    ) -> None:
        self._model, self._examples_uri = model, examples_uri
        self._training_uri, self._graph_uri = training_uri, graph_uri
        pixels = math.prod(Preprocessing.load(graph_uri).size)
        self._answered = max(_ANSWERED_PIXELS // pixels, 1)
        self._batch_size = min(self._answered, 8)
        raw_spec = tft.TFTransformOutput(graph_uri).raw_feature_spec()
        inputs = [model.inputs(name) for name in ("preprocess", "serving_default")]
        # A lone input takes the files whatever it is called.
        asked = {name for names in inputs if len(names) > 1 for name in names}
        self._columns = sorted(asked & raw_spec.keys() - {"image"})
        self._spec = {n: raw_spec[n] for n in ("id", "image", *self._columns) if n in raw_spec}

    def rows(self, split: str, size: int) -> Iterator[dict[str, Any]]:
        """A row for each of a split's first records, which ImageExampleGen has shuffled."""
        trained = model_inputs(self._training_uri, self._graph_uri, split, self._batch_size)
        # Transforming keeps the order, so the search for each id goes on where the last one ended.
        trained_rows = (
            (name, batch, index)
            for batch in trained
            for index, name in enumerate(batch["id"].numpy())
        )
        sample = read(self._examples_uri, split, raw=True).take(size)
        for number, records in enumerate(sample.batch(self._batch_size).as_numpy_iterator()):
            raw = tf.io.parse_example(records, self._spec)
            columns, is_whole = self._plain_columns(raw, len(records))
            files = scalars(raw["image"]).numpy()
            tensors = self._ask("preprocess", files, columns)
            if "image" not in tensors:
                raise ShardsmithError("The model's `preprocess` has no output called `image`.")
            answers, twins, scores = {}, {}, {}
            if (number + 1) * self._batch_size <= self._answered:
                answers = self._ask("serving_default", files, columns)
                twins, scores = self._ask("serve_examples", records), self._model_outputs(tensors)
            for index, name in enumerate(ids_of(raw).numpy()):
                shown, whole = name.decode(errors="replace"), is_whole[index]
                _, batch, at = next((row for row in trained_rows if row[0] == name), (0, None, 0))
                if batch is None:
                    raise ShardsmithError(f"{shown} is missing from the transformed examples.")
                _require_finite(twins | scores if whole else twins, index, shown)
                keys = sorted(tensors.keys() & batch.keys()) if whole else ["image"]
                pairs = {key: (tensors[key][index], batch[key].numpy()[at]) for key in keys}
                gaps = {key: _gap(*pair) for key, pair in pairs.items()}
                rounded = [key for key in keys if key != "image" and _only_rounded(*pairs[key])]
                feature = max(keys, key=lambda key: (key not in rounded and gaps[key], gaps[key]))
                yield {
                    "id": shown,
                    "split": split,
                    "feature": feature,
                    "max_abs_diff": gaps[feature],
                    "is_rounding": feature in rounded,
                    "signature_diff": _answers_gap(answers, twins, index) if whole else 0.0,
                }

    def _plain_columns(
        self, raw: dict[str, Any], count: int
    ) -> tuple[dict[str, Batch], np.ndarray]:
        """The columns as a request gives them, and which examples have just one value in each.

        The others can be sent only as Examples; here they borrow a value from the batch.
        """
        columns, is_whole = {}, np.ones(count, bool)
        for name in self._columns:
            if isinstance(raw[name], tf.Tensor):
                shape = plain_spec(self._spec[name]).shape[1:]
                columns[name] = raw[name].numpy().reshape(count, *shape)
                continue
            rows = lists(raw[name]).to_list()
            spare = next((row[0] for row in rows if row), tf.zeros([], raw[name].dtype).numpy())
            columns[name] = [row[0] if row else spare for row in rows]
            is_whole &= [len(row) == 1 for row in rows]
        return columns, is_whole

    def _ask(
        self, signature: str, strings: Batch, columns: dict[str, Batch] | None = None
    ) -> dict[str, np.ndarray]:
        """Sends the columns that the signature takes, and `strings` to its one other input."""
        names = list(self._model.inputs(signature))
        request = {name: values for name, values in (columns or {}).items() if name in names}
        others = [name for name in names if name not in request]
        if len(others) != 1:
            raise ShardsmithError(
                f"The model's {signature!r} takes {names}. It must take one batch of strings, and "
                "beside it only columns of the examples; write it with `export_model`."
            )
        outputs = self._model(signature, request | {others[0]: strings})
        for name, output in outputs.items():
            if np.shape(output)[:1] != (len(strings),):
                raise ShardsmithError(unbatched(name))
        return outputs

    def _model_outputs(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The scores behind masks and boxes, in which a NaN would not show."""
        signatures = self._model.meta_graph.signature_def
        is_hidden = {"mask", "count"} & set(signatures["serving_default"].outputs)
        if (
            not is_hidden
            or _SCORES not in signatures
            or not tensors.keys() >= set(signatures[_SCORES].inputs)
        ):
            return {}
        return self._model(_SCORES, {key: tensors[key] for key in signatures[_SCORES].inputs})


def _require_finite(outputs: dict[str, np.ndarray], index: int, example: str) -> None:
    for name, output in outputs.items():
        if output.dtype != object and not np.isfinite(output[index]).all():
            raise ShardsmithError(
                f"The model's output {name!r} is not finite (NaN or infinity) for {example}. Look "
                "for a logarithm or a division of zero in it, or a NaN in a column."
            )


def _answers_gap(answers: dict[str, np.ndarray], twins: dict[str, np.ndarray], index: int) -> float:
    if answers.keys() != twins.keys():
        return math.inf
    return max((_gap(answers[key][index], twins[key][index]) for key in answers), default=0.0)


def _only_rounded(one: Any, other: Any) -> bool:
    is_float = all(np.asarray(value).dtype == np.float32 for value in (one, other))
    if not is_float or one.shape != other.shape:
        return False
    return np.allclose(one, other, rtol=_ROUNDING, atol=_ROUNDING, equal_nan=True)


def _gap(one: Any, other: Any) -> float:
    if any(isinstance(value, bytes) or value.dtype == object for value in (one, other)):
        return 0.0 if np.array_equal(np.array(one, object), np.array(other, object)) else math.inf
    if one.shape != other.shape:
        return math.inf
    # A column may hold NaN or infinity for the model to replace.
    differ = ~np.isclose(one, other, rtol=0, atol=0, equal_nan=True)
    gaps = np.abs(np.asarray(one, np.float64)[differ] - np.asarray(other)[differ])
    return float(np.where(np.isnan(gaps), math.inf, gaps).max(initial=0))
