"""Shows that an exported file, in its real runtime, answers images as the SavedModel does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import imagecodecs
import numpy as np
import PIL.Image

from ...records.errors import ShardsmithError
from ...records.images.arrays import mask_array
from ..serving.served_model import served
from .runtime import Run, explained

TOLERANCE = 1e-4
# Two scores that differ only by rounding may swap, and a different box is then suppressed.
_BOXES_THAT_MAY_DIFFER = 0.05
_SIZES = [(480, 640), (301, 97), (17, 23), (1, 1), (900, 1203)]

Outputs = Mapping[str, np.ndarray]


def generated_images() -> list[np.ndarray]:
    """Coloured clouds with grain, larger and smaller than any model's input."""
    random, images = np.random.default_rng(0), []
    for height, width in _SIZES:
        coarse = PIL.Image.fromarray(random.integers(0, 226, (9, 11, 3), np.uint8))
        images.append(
            np.asarray(coarse.resize((width, height)))
            + random.integers(0, 30, (height, width, 3), np.uint8)
        )
    return images


def served_answers(model_dir: str, images: Sequence[np.ndarray]) -> list[Outputs]:
    """What `serving_default` says to each image, under the names of an exported file."""
    answers: list[Outputs] = []
    with served(model_dir, optimized=False) as model:
        for pixels in images:
            file = bytes(imagecodecs.png_encode(pixels, level=1))
            batch = model("serving_default", [file])
            answers.append({name: rows[0] for name, rows in batch.items() if rows.dtype != object})
            if "mask_png_bytes" in batch:
                answers[-1] = {"mask": mask_array(batch["mask_png_bytes"][0])}
    return answers


def prove(run: Run, images: Sequence[np.ndarray], wanted: Sequence[Outputs], runtime: str) -> None:
    """Raises ShardsmithError, naming the output and the image, unless the answers agree.

    Each confident box must have its score and class in the other's answer, whatever ties there are.
    """
    boxes = strays = 0
    for pixels, answer in zip(images, wanted, strict=True):
        where = f"{runtime} does not answer an image of {pixels.shape[1]}x{pixels.shape[0]}"
        with explained(where):
            said = run(pixels)
        if "confident" in answer and said.keys() == answer.keys():
            boxes += int(answer["count"] + said["count"])
            for one, other in [(said, answer), (answer, said)]:
                strays += _strays(_rows(one), _rows(other))
                if _strays(_rows(one)[: one["confident"], :2], _rows(other)[:, :2]):
                    raise ShardsmithError(
                        f"{where} as the SavedModel does: a confident box differs."
                    )
            said, answer = ({"scores": each["scores"][:1]} for each in (said, answer))
        for name in sorted(said.keys() | answer.keys()):
            if gap := _gap(said.get(name), answer.get(name)):
                raise ShardsmithError(f"{where} as the SavedModel does: {name!r} {gap}.")
    if strays > _BOXES_THAT_MAY_DIFFER * boxes:
        raise ShardsmithError(
            f"{runtime} does not answer as the SavedModel does: {strays:,} of their {boxes:,} "
            "boxes have no twin in the other's answer."
        )


def _gap(said: np.ndarray | None, wanted: np.ndarray | None) -> str | None:
    if said is None or wanted is None or np.shape(said) != np.shape(wanted):
        return "is missing, or has another shape"
    if np.asarray(wanted).dtype.kind == "f":
        gap = np.max(np.abs(said - wanted) / np.maximum(np.abs(wanted), 1), initial=0)
        return None if gap <= TOLERANCE else f"differs by {gap:.2g}"
    # In a mask, two classes may tie at a pixel.
    share = np.mean(said != wanted)
    return None if share <= TOLERANCE else f"differs in {share:.2%} of its values"


def _rows(answer: Outputs) -> np.ndarray:
    """For each box its score, its class, whether it is confident, and its corners."""
    is_confident = np.arange(len(answer["scores"])) < answer["confident"]
    columns = [answer["scores"], answer["class_id"], is_confident, answer["boxes"]]
    return np.column_stack(columns)[: answer["count"]]


def _strays(rows: np.ndarray, others: np.ndarray) -> int:
    return sum(not (np.abs(others - row) <= TOLERANCE).all(1).any() for row in rows)
