"""Sends examples to a served model in batches. A process loads the model once."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ...records.converting.sharding import runs_of
from ...records.errors import ShardsmithError
from ...records.jobs.threads import in_threads
from ...records.store import storage
from ...records.store.memo import Memo
from ..graphs import BAD_INPUT, reason_of
from ..portable.formats import Format, format_of
from ..serving.served_model import ServedModel, kept_open
from .examples import FAULT, Answer, Fields
from .exported import answer_to, load_exported
from .model import SIGNATURE, Model

# A batch of large files ends here, before it has the model's batch size.
_BATCH_BYTES = 8 << 20
# A request uses several cores itself, and holds a few photos at full size.
AT_ONCE = 2
# Optimising a graph takes seconds, which fewer examples do not win back.
WORTH_OPTIMIZING = 200
_loading = threading.Lock()


def answers(
    model: Model, examples: Iterable[Fields], *, optimized: bool, memo: Memo | None = None
) -> Iterator[tuple[Fields, Answer | str]]:
    """Each example in order, with its answer, or else with the reason why it has none.

    An example that has a `FAULT` is not sent, and that is its reason. Nor is one sent whose
    answer is in `memo`.

    Raises:
        ShardsmithError: if the model cannot be loaded, or fails whatever it is sent.
    """
    known = (memo or Memo()).about("answers", model.digest)

    def request(signature: str, inputs: list[bytes]) -> list[Answer]:
        def answer(new: list[int]) -> list[Answer]:
            are_many = 2 * len(new) > len(inputs)  # a baseline has answered most before
            return _sent(model, optimized and are_many, signature, [inputs[i] for i in new])

        return known.each(inputs, answer)

    least = _BATCH_BYTES // model.batch_size
    batches = runs_of(examples, lambda example: max(len(example["image"]), least), _BATCH_BYTES)
    ask = functools.partial(_ask, model, request)
    for answered in in_threads(ask, batches, at_most=AT_ONCE):
        yield from answered


def _ask(
    model: Model, request: Callable[..., list[Answer]], batch: list[Fields]
) -> list[tuple[Fields, Answer | str]]:
    """A batch that fails is halved, until the examples to blame stand alone."""
    try:
        return list(zip(batch, request(*_request(model, batch)), strict=True))
    except (*BAD_INPUT, _Unfit) as error:
        if len(batch) == 1:
            return [(batch[0], str(error) if isinstance(error, _Unfit) else reason_of(error))]
        half = len(batch) // 2
        return _ask(model, request, batch[:half]) + _ask(model, request, batch[half:])
    except tf.errors.OpError as error:
        raise ShardsmithError(f"{model.uri} cannot be run: {reason_of(error)}") from None


def _sent(model: Model, optimized: bool, signature: str, inputs: list[bytes]) -> list[Answer]:
    with _loading:
        if (name := format_of(model.uri)) and storage.is_file(model.uri):
            request = _exported(model.uri, model.digest, name)
        else:
            request = kept_open(model.uri, model.digest, optimized)
    if model.described and not isinstance(request, ServedModel):
        return [answer_to(file, request, model.described) for file in inputs]
    outputs = request(signature, inputs)
    for name, output in outputs.items():
        if np.shape(output)[:1] != (len(inputs),):
            raise ShardsmithError(
                f"{model.uri}: its output {name!r} has no row for each image. Give it a batch "
                "dimension, and export the model again."
            )
    return [{name: output[row] for name, output in outputs.items()} for row in range(len(inputs))]


class _Unfit(Exception):
    """An example that cannot be put into a request."""


def _request(model: Model, batch: list[Fields]) -> tuple[str, list[bytes]]:
    """A signature and its input. Columns go in Examples, which can also say that one is empty."""
    for example in batch:
        if FAULT in example:
            raise _Unfit(example[FAULT])
    if not model.columns:
        return SIGNATURE, [example["image"] for example in batch]
    return "serve_examples", [_serialized(example, model.columns) for example in batch]


def _serialized(example: Fields, columns: dict[str, tf.DType]) -> bytes:
    """Each column takes the model's type, since a table's own type follows from its cells."""
    record = tf.train.Example()
    record.features.feature["image"].bytes_list.value.append(example["image"])
    for name, dtype in columns.items():
        for value in np.ravel(np.array(example.get(name), object)).tolist():
            if value is None:
                continue
            feature = record.features.feature[name]
            try:
                if dtype == tf.string:
                    text = value if isinstance(value, bytes) else str(value).encode()
                    feature.bytes_list.value.append(text)
                elif dtype.is_floating:
                    feature.float_list.value.append(float(value))
                elif float(value).is_integer():
                    feature.int64_list.value.append(int(value))
                else:
                    raise ValueError
            except ValueError:
                raise _Unfit(
                    f"Its column {name!r} holds {value!r:.40}, and the model takes {dtype.name}."
                ) from None
    return record.SerializeToString(deterministic=True)


@functools.lru_cache(maxsize=1)
def _exported(uri: str, digest: str, name: Format) -> Any:
    """`digest` is only a key."""
    return load_exported(uri, name)
