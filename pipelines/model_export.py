"""`export`: a model with its preprocessing as one file for ONNX Runtime or LiteRT, without TFX."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from itertools import chain
from typing import Any

from ..components.inference.examples import examples_in, trained_on, upright_images
from ..components.inference.model import Model
from ..components.judging.gates import Gates
from ..components.portable.exporting import SAMPLES, Exporter
from ..components.portable.formats import SUFFIXES, Format, format_of, require_format
from ..components.serving.served_model import on_this_disk
from ..records.errors import ShardsmithError, option
from ..records.store import ownership, storage
from .model_evaluation import scoring

_CALIBRATION_IMAGES = 48


def export(
    model: storage.Uri,
    output: storage.Uri,
    *,
    format: Format | None = None,
    int8: storage.Uri | None = None,
    max_drop: float | None = None,
    say: Callable[[str], None] = lambda line: None,
    **source_options: Any,
) -> dict[str, Any]:
    """Writes one file that goes from an image's pixels to the answer, once it has been proven.

    Args:
        model: A SavedModel, a folder of its versions, or a run's output.
        output: The file to write.
        format: "onnx" or "litert"; by default that of the file's name.
        int8: Labelled data, on which the network is calibrated for 8 bits and then scored.
        max_drop: How far a guarded score may fall through `int8`; 0.01 unless given.
        say: Receives lines that tell how that data was read, and what the proof lacks.
        source_options: As for `records.convert`, for that data.

    Returns:
        The `file`, its `format` and `bytes`, and how many `images` it was proven on. With `int8`,
        also `float_bytes`, and `float_metrics` and `metrics` on so many `examples`.

    Raises:
        ShardsmithError: if the model cannot be converted, the file answers otherwise or scores
            too low, or a file that is not ours is at `output`. Nothing is then written.
    """
    name = _format_for(os.fspath(output), format)
    if int8 is None and (source_options or max_drop is not None):
        given = next(iter(source_options), "max_drop")
        raise ShardsmithError(f"{option(given)} has no effect without {option('int8')}.")
    gates = Gates() if max_drop is None else Gates(max_drop=max_drop)
    ownership.check([output], chosen_by="output", inputs=[model])
    found = Model.find(model)
    if storage.is_file(found.uri):
        raise ShardsmithError(f"{model} is exported already. Give the SavedModel or its run.")
    figures: dict[str, Any] = {}
    with on_this_disk(found.uri) as folder:
        samples = upright_images(trained_on(found.uri) or (), found.rendering, SAMPLES)
        exporter = Exporter(folder, samples)
        if int8 is None:
            content = exporter.proven(name)
        else:
            with scoring(found, int8, say=say, **source_options) as (listing, score):
                content, figures = _in_int8(exporter, name, found, listing, score, gates)
        if not exporter.has_compared_boxes:
            say("The model finds nothing in the proof's images, so no box could be compared.")
    ownership.write({output: content})
    facts = {"file": storage.absolute(output), "format": name, "bytes": len(content)}
    return facts | {"images": len(exporter.images)} | figures


def _format_for(output: str, given: Format | None) -> Format:
    name = given or format_of(output)
    if name not in SUFFIXES:
        raise ShardsmithError(f"Give {option('format', 'onnx')} or {option('format', 'litert')}.")
    if format_of(output) != name:
        raise ShardsmithError(f"End {option('output')} in {SUFFIXES[name]}, by which it is known.")
    require_format(name)
    return name


def _in_int8(
    exporter: Exporter, name: Format, model: Model, listing: Any, score: Any, gates: Gates
) -> tuple[bytes, dict[str, Any]]:
    shards = listing.splits.get("train") or next(iter(listing.splits.values()))
    examples = chain.from_iterable(map(examples_in, shards))  # which are shuffled
    calibration = upright_images(examples, model.rendering, _CALIBRATION_IMAGES)
    float_bytes, content = len(exporter.proven(name)), exporter.in_int8(name, calibration)
    with tempfile.TemporaryDirectory(prefix="shardsmith-export-") as folder:
        storage.write_bytes(file := f"{folder}/model{SUFFIXES[name]}", content)
        before, after = score(model).evaluation, score(Model.find(file)).evaluation
    assert model.task
    for metric in model.task.guarded:
        if gates.drops(after.metrics, before.metrics, [metric]):
            raise ShardsmithError(
                f"In int8, {metric} falls from {before.metrics[metric]:.3f} to "
                f"{after.metrics[metric]:.3f} on {after.examples:,} examples, so nothing is "
                f"written. Export in float, or give a larger {option('max_drop')}."
            )
    figures = {"float_bytes": float_bytes, "examples": after.examples}
    return content, figures | {"float_metrics": before.metrics, "metrics": after.metrics}
