"""Generates small datasets of street scenes, as the files that a user would have."""

from __future__ import annotations

import json
import os
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

_COLOURS = {
    "sky": (140, 185, 230),
    "building": (150, 120, 105),
    "road": (85, 85, 92),
    "tree": (55, 120, 60),
    "car": (190, 50, 50),
    "person": (235, 190, 80),
}
CLASS_LIST = "".join(f"{name}\n" for name in _COLOURS).encode()
_OBJECTS = ("car", "person")
_SPLITS = {"train": 96, "val": 24}
_SIZES = [(256, 192), (288, 192), (240, 240)]


def generate_demo_data(folder: str | os.PathLike[str]) -> str:
    """Fills `folder` once; untouched files keep later runs in the cache. Returns its path."""
    root = Path(folder)
    if not (root / "classes.txt").exists():
        for split, count in _SPLITS.items():
            for kind in ("images", "masks"):
                (root / kind / split).mkdir(parents=True, exist_ok=True)
            for index in range(count):
                name = f"{split}_{index:03}"
                image, mask = _Scene(name).draw()
                image.save(root / "images" / split / f"{name}.jpg", quality=90)
                mask.save(root / "masks" / split / f"{name}.png")
        (root / "classes.txt").write_bytes(CLASS_LIST)
    return str(root)


def generate_demo_boxes(folder: str | os.PathLike[str]) -> str:
    """The same scenes with a COCO box around each car and person. Returns the folder's path."""
    root = Path(folder)
    for split, count in _SPLITS.items():
        file = root / "annotations" / f"instances_{split}.json"
        if file.exists():
            continue
        for part in (file.parent, root / split):
            part.mkdir(parents=True, exist_ok=True)
        images: list[dict[str, object]] = []
        objects: list[dict[str, object]] = []
        for index in range(count):
            name = f"{split}_{index:03}"
            scene = _Scene(name)
            scene.draw()[0].save(root / split / f"{name}.jpg", quality=90)
            images.append({"id": index, "file_name": f"{name}.jpg"})
            for kind, box in scene.objects:
                found = {"image_id": index, "category_id": _OBJECTS.index(kind), "bbox": box}
                objects.append({"id": len(objects), **found})
        kinds = [{"id": number, "name": kind} for number, kind in enumerate(_OBJECTS)]
        file.write_text(json.dumps({"images": images, "annotations": objects, "categories": kinds}))
    return str(root)


class _Scene:
    """Coordinates run from 0 to 1, but those of `objects` are x, y, width and height in pixels."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed)
        size = self._random.choice(_SIZES)
        self._image, self._mask = Image.new("RGB", size), Image.new("L", size)
        self.objects: list[tuple[str, list[int]]] = []

    def draw(self) -> tuple[Image.Image, Image.Image]:
        between = self._random.uniform
        horizon = between(0.55, 0.68)
        self._paint("sky", ("rectangle", 0, 0, 1, horizon))
        self._paint("road", ("rectangle", 0, horizon, 1, 1))
        for _ in range(4):
            self._building(between(-0.1, 0.9), between(0.12, 0.4), horizon)
        for x in (between(0, 1), between(0, 1)):
            top = between(0.28, 0.4)
            crown = ("ellipse", x - 0.08, top, x + 0.08, horizon - 0.05)
            self._paint("tree", crown, ("rectangle", x - 0.01, top + 0.1, x + 0.01, horizon + 0.02))
        for ground in sorted(between(horizon + 0.1, 0.98) for _ in range(4)):
            self._random.choice([self._car, self._person])(between(0.05, 0.85), ground)
        grain = np.random.default_rng(self._random.getrandbits(32))
        pixels = np.array(self._image) * between(0.7, 1.1)
        pixels += grain.normal(0, 5, pixels.shape)
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), self._mask

    def _building(self, left: float, top: float, ground: float) -> None:
        self._paint("building", ("rectangle", left, top, left + 0.2, ground))
        windows = [
            ("rectangle", x, y, x + 0.03, y + 0.04)
            for x in left + np.array([0.03, 0.085, 0.14])
            for y in np.arange(top + 0.03, ground - 0.06, 0.08)
        ]
        self._paint("building", *windows, colour=(200, 205, 190))

    def _car(self, x: float, ground: float) -> None:
        body = ("rectangle", x, ground - 0.09, x + 0.24, ground - 0.02)
        cabin = ("rectangle", x + 0.05, ground - 0.14, x + 0.18, ground - 0.08)
        self._paint("car", body, cabin, colour=self._random.choice([None, (45, 75, 175)]))
        wheels = [("ellipse", at, ground - 0.05, at + 0.05, ground) for at in (x + 0.02, x + 0.17)]
        self._paint("car", *wheels, colour=(25, 25, 25))
        self._note("car", x, ground - 0.14, min(x + 0.24, 1), ground)

    def _person(self, x: float, ground: float) -> None:
        head = ("ellipse", x + 0.005, ground - 0.2, x + 0.045, ground - 0.15)
        self._paint("person", head, ("rectangle", x, ground - 0.15, x + 0.05, ground))
        self._note("person", x, ground - 0.2, x + 0.05, ground)

    def _note(self, name: str, *corners: float) -> None:
        left, top, right, bottom = self._in_pixels(corners)
        self.objects.append((name, [left, top, right - left, bottom - top]))

    def _in_pixels(self, corners: Sequence[float]) -> list[int]:
        return [round(at * side) for at, side in zip(corners, self._image.size * 2, strict=True)]

    def _paint(
        self,
        name: str,
        *shapes: tuple[str, float, float, float, float],
        colour: tuple[int, int, int] | None = None,
    ) -> None:
        shade = tuple(value + self._random.randint(-20, 20) for value in colour or _COLOURS[name])
        for kind, *corners in shapes:
            box = self._in_pixels(corners)
            getattr(ImageDraw.Draw(self._image), kind)(box, fill=shade)
            getattr(ImageDraw.Draw(self._mask), kind)(box, fill=list(_COLOURS).index(name))
