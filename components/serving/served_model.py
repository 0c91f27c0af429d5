"""Runs a SavedModel the way TF Serving does: in a session, through its signature definitions."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...records.errors import ShardsmithError
from ...records.store import storage
from ..graphs import reason_of

Batch = Sequence[Any] | np.ndarray
FILES = "image_bytes"  # the input that takes image files, beside any columns
_kept: dict[tuple[str, str, bool], tuple[ServedModel, contextlib.ExitStack]] = {}


class ServedModel:
    """A loaded SavedModel. Call it with a signature's name and a batch; threads may share it."""

    def __init__(
        self, session: tf.compat.v1.Session, meta_graph: tf.compat.v1.MetaGraphDef
    ) -> None:
        self._session = session
        self.meta_graph = meta_graph

    def inputs(self, signature: str = "serving_default") -> dict[str, tf.DType]:
        """The type of each input of a signature, by name.

        Raises:
            ShardsmithError: if the model has no such signature.
        """
        if signature not in self.meta_graph.signature_def:
            raise ShardsmithError(
                f"The model has no signature {signature!r}; write it with `export_model`."
            )
        inputs = self.meta_graph.signature_def[signature].inputs
        return {name: tf.as_dtype(inputs[name].dtype) for name in sorted(inputs)}

    def __call__(self, signature: str, batch: Batch | Mapping[str, Batch]) -> dict[str, np.ndarray]:
        """The signature's outputs by name.

        Args:
            signature: such as "serving_default".
            batch: one value an example, or, for several inputs, such a list under each one's name.

        Raises:
            ShardsmithError: if the signature is missing, or takes other inputs.
            tf.errors.OpError: if the graph refuses a value; `reason_of` says why.
        """
        types = self.inputs(signature)
        named = batch if isinstance(batch, Mapping) else dict.fromkeys(list(types)[:1], batch)
        if named.keys() != types.keys():
            raise ShardsmithError(f"The model's {signature!r} takes the inputs {list(types)}.")
        definition = self.meta_graph.signature_def[signature]
        feed = {
            definition.inputs[name].name: _as_input(values, name, definition.inputs[name])
            for name, values in named.items()
        }
        # Sparse and ragged outputs have no single name, and TF Serving returns none of them.
        outputs = {key: output.name for key, output in definition.outputs.items() if output.name}
        try:
            return self._session.run(outputs, feed)
        except UnicodeDecodeError as error:  # TensorFlow's message quotes the request's bytes
            message = error.object[: error.start].decode()
            raise tf.errors.InvalidArgumentError(None, None, message) from None


def _as_input(values: Batch, name: str, declared: tf.compat.v1.TensorInfo) -> np.ndarray:
    dtype, shape = tf.as_dtype(declared.dtype), tf.TensorShape(declared.tensor_shape)
    with contextlib.suppress(ValueError, TypeError):  # NumPy's message would quote the value
        # Strings become objects, since NumPy's own type would drop a file's trailing zero bytes.
        array = np.asarray(values, dtype.as_numpy_dtype)
        if declared.name and shape.is_compatible_with(array.shape):
            return array
    raise ShardsmithError(
        f"The model's input {name!r} takes {dtype.name} of shape {shape}, which the request is not."
    )


@contextlib.contextmanager
def served(saved_model_dir: str, *, optimized: bool = True) -> Iterator[ServedModel]:
    """Loads the SavedModel in a folder, on the CPU.

    Unless `optimized` is false, each signature's graph is optimised at its first request, as
    TF Serving does it.

    Raises:
        ShardsmithError: if the folder holds no model that a server could load.
    """
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = not optimized
    graph = tf.Graph()
    session = tf.compat.v1.Session(graph=graph, config=config)
    with contextlib.closing(session):
        try:
            with graph.as_default():
                meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], saved_model_dir)
        except (tf.errors.OpError, OSError, RuntimeError, ValueError) as error:
            reason = reason_of(error)
            raise ShardsmithError(f"{saved_model_dir} cannot be loaded: {reason}") from None
        yield ServedModel(session, meta_graph)


def kept_open(
    saved_model_dir: str, digest: str, optimized: bool, *, anew: bool = False
) -> ServedModel:
    """As `served`, from a disk or a bucket. It stays loaded until another model is asked for.

    `digest` must change with the folder's content. An optimised model is given to any caller.
    With `anew` it is loaded in any case, which shows that it can be.
    """
    key = storage.absolute(saved_model_dir), digest
    kept = _kept.get((*key, True)) or _kept.get((*key, optimized))
    if anew or not kept:
        _kept.clear()
        stack = contextlib.ExitStack()  # which closes the model when it is dropped
        folder = stack.enter_context(on_this_disk(saved_model_dir))
        kept = _kept[*key, optimized] = (
            stack.enter_context(served(folder, optimized=optimized)),
            stack,
        )
    return kept[0]


@contextlib.contextmanager
def on_this_disk(saved_model_dir: str) -> Iterator[str]:
    """The folder itself, or a passing copy of one that lies in a bucket."""
    if storage.is_local(saved_model_dir):
        yield saved_model_dir
        return
    with tempfile.TemporaryDirectory(prefix="shardsmith-model-") as folder:
        for name in storage.list_files(saved_model_dir):
            storage.copy(storage.join(saved_model_dir, name), f"{folder}/{name}")
        yield folder
