"""labelme: a JSON file for each image, with shapes, flags and perhaps the image itself."""

import base64
import io
import json
import math
import posixpath
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from ...targets.example import Example
from ..files.file import File
from ..files.parsers import frame_of, load_json, parsing
from ..files.tree import Tree
from ..pairing.references import ImageIndex
from ..plan import Plan
from . import figures
from .annotation_files import read_documents
from .markup import Findings, Markup, name_of

_IGNORE = "__ignore__"
_WITHOUT_AREA = {"point": "points", "points": "points", "line": "lines", "linestrip": "lines"}


class Embedded(NamedTuple):
    """The image inside a labelme file, which is decoded again when it is converted."""

    file: File
    path: str
    size: int
    version: str
    block: str

    def read(self) -> bytes:
        """The encoded image. Raises `ShardsmithError` if it is not base64."""
        with parsing(self.file):
            return base64.b64decode(json.loads(self.file.read())["imageData"])


def read(tree: Tree, plan: Plan) -> Findings:
    """Flags are an image's tags. One bad file is one bad example."""
    return read_documents(tree, plan, _markups, single=True)


def _markups(tree: Tree, file: File, index: ImageIndex) -> list[Markup]:
    content = load_json(tree, file)
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        return []
    example = _example(content, file, index)
    example.frame = frame_of(content.get("imageHeight"), content.get("imageWidth"))
    flags = [name for name, on in (content.get("flags") or {}).items() if on and name != _IGNORE]
    drawn, dropped = [], []
    for shape in content["shapes"]:
        kind = shape.get("shape_type") or "polygon"
        if kind in _WITHOUT_AREA:
            dropped.append(_WITHOUT_AREA[kind])
        else:
            group = None if shape.get("group_id") is None else str(shape["group_id"])
            figure = _figure(kind, shape, example.frame)
            drawn.append(figure._replace(group=group, ignored=shape.get("difficult") is True))
    return [Markup(example, drawn, {"flags": flags} if flags else {}, dropped)]


def _example(content: dict[str, Any], file: File, index: ImageIndex) -> Example:
    """Finds the image by the file's own name first, since `imagePath` outlives a renaming."""
    given = str(content.get("imagePath") or f"{file.stem}.jpg").replace("\\", "/")
    stem, extension = posixpath.splitext(posixpath.basename(given))
    own = file.stem + extension
    references = [given, file.stem] if stem == file.stem else [own, file.stem, given]
    example = index.example(file, *references)
    if example.image is None and content.get("imageData"):
        image = Embedded(file, file.path, file.size, file.version, file.block)
        return Example(posixpath.join(file.folder, own), image, origin=file.path)
    return example


def _figure(kind: str, shape: dict[str, Any], frame: tuple[int, int] | None) -> figures.Figure:
    label = None if shape["label"] == _IGNORE else name_of(shape["label"])
    points = shape["points"]
    if kind == "circle":
        radius = math.dist(*points)
        return figures.ellipse(label, [*points[0], radius, radius])
    figure = figures.polygon(label, points)
    if kind == "rectangle":  # its corners come in the order in which they were dragged
        return figures.rectangle(label, figure.bounds)
    if kind == "mask":
        if frame is None:
            raise ValueError("a mask needs imageHeight and imageWidth")
        left, top = map(round, figure.bounds[:2])
        return figures.painted(label, _pixels(shape["mask"]), left, top, frame)
    return figure


def _pixels(text: str) -> np.ndarray:
    try:
        image = PIL.Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"])
        figures.require_area(image.height, image.width)
        return np.asarray(image.convert("L")) > 0
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise ValueError("a mask is not a sound PNG") from error
