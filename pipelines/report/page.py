"""`report.html`: one self-contained page about a run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...components import model_inputs
from ...components.inference.tally import Evaluation
from ...components.transform.preprocessing import Preprocessing
from ...records.features import Image
from ...records.reading import handle
from ...records.reading.reader import read
from ...records.store.manifest import Manifest
from ...records.targets.classes import Classes
from ...records.targets.drawing import data_uri, thumbnail
from ...records.targets.registry import TARGETS
from .charts import learning_curves
from .sections import class_table, render_page, sections_of

_SAMPLES = 4


def report_page(summary: dict[str, Any], evaluation: Evaluation | None) -> bytes:
    """The page for a run's summary, and for its model's figures on eval, if it has any."""
    artifacts = summary["artifacts"]
    preprocessing = Preprocessing.load(artifacts["transform_graph"])
    notes = Manifest.load(artifacts["examples"]).notes
    counts = handle.open(artifacts["examples"], as_numpy=True).class_counts()
    return render_page(
        "report.html",
        summary=summary,
        notes=notes,
        curves=learning_curves(summary["training"]),
        recipe=preprocessing.recipe,
        sections=evaluation and sections_of(evaluation),
        classes=class_table(preprocessing.classes, evaluation, counts),
        samples=list(_samples(artifacts, preprocessing)),
    )


def _samples(artifacts: dict[str, Any], preprocessing: Preprocessing) -> Iterator[dict[str, Any]]:
    examples, graph = artifacts["examples"], artifacts["transform_graph"]
    target = TARGETS.get(preprocessing.task or "")
    classes = Classes.of(preprocessing.classes, ignore_id=preprocessing.fill)

    def picture(pixels: Any, row: dict[str, Any]) -> str:
        small = thumbnail(pixels)
        drawn = target.draw(small, row, classes) if target else None
        return data_uri(small if drawn is None else drawn)

    # Records may hold their files as plain strings.
    as_trained = Image(
        levels=preprocessing.recipe.levels, only_jpegs_turn=preprocessing.only_jpegs_turn
    )
    originals = read(examples, "eval", features={"image": as_trained}).take(_SAMPLES)
    inputs = model_inputs(artifacts["transformed_examples"] or examples, graph, "eval", 1)
    for original, batch in zip(originals, inputs, strict=False):
        row = {name: batch[name][0] for name in ("id", "image", *(target.keys if target else ()))}
        pictures = {
            "Original": picture(original["image"], original),
            "Transformed": picture(preprocessing.as_pixels(row["image"].numpy()), row),
        }
        yield {"id": row["id"].numpy().decode(errors="replace"), "pictures": pictures}
