"""Readers for formats that Shardsmith does not know. Each yields a dict for each image.

    shardsmith convert VisDrone records --reader examples.readers.visdrone --box-format xywh
    shardsmith convert project records --reader examples.readers.supervisely --classes classes.txt
    shardsmith convert data records --reader examples.readers.mat_masks
    shardsmith convert open-images records --reader examples.readers.open_images

The root acts as a `pathlib.Path`, whether the source is a folder, an archive or a bucket.
"""

import base64
import csv
import io
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import PIL.Image

Rows = Iterator[dict[str, Any]]

VISDRONE = "pedestrian people bicycle car van truck tricycle awning-tricycle bus motor others"


def visdrone(root: Any) -> Rows:
    """`VisDrone2019-DET-train/annotations/1.txt` has lines of `x,y,w,h,score,class,...`.

    The class 0 and the score 0 mark regions that are not scored.
    """
    names = dict(enumerate(VISDRONE.split(), 1))
    for path in root.glob("**/annotations/*.txt"):
        part = path.parent.parent
        rows = [[*map(int, line.split(",")[:6])] for line in path.read_text().split()]
        rows = [row for row in rows if row[4] and row[5]]
        yield {
            "image": part / "images" / f"{path.stem}.jpg",
            "boxes": [row[:4] for row in rows],
            "box_labels": [names[row[5]] for row in rows],
            "split": next((s for s in ("train", "val", "test") if s in part.name), None),
        }


def supervisely(root: Any) -> Rows:
    """`ds/ann/1.jpg.json` has each object's bitmap: a PNG, packed with zlib, and its corner.

    The ids follow `meta.json`, after 0 for the background. List the names for `--classes` likewise.
    """
    classes = json.loads((root / "meta.json").read_bytes())["classes"]
    ids = {each["title"]: number for number, each in enumerate(classes, 1)}
    for path in root.glob("*/ann/*.json"):
        content = json.loads(path.read_bytes())
        mask = np.zeros((content["size"]["height"], content["size"]["width"]), np.uint8)
        for each in content["objects"]:
            png = zlib.decompress(base64.b64decode(each["bitmap"]["data"]))
            bitmap = np.asarray(PIL.Image.open(io.BytesIO(png)).convert("RGBA"))
            covered, (left, top) = (
                (bitmap[..., 3] > 0) & (bitmap[..., 0] > 0),
                each["bitmap"]["origin"],
            )
            mask[top : top + covered.shape[0], left : left + covered.shape[1]][covered] = ids[
                each["classTitle"]
            ]
        yield {"image": path.parent.parent / "img" / path.stem, "mask": mask}


def mat_masks(root: Any) -> Rows:
    """`masks/1.mat` has the class ids of `images/1.jpg` under the name `groundtruth`."""
    import scipy.io

    for image in root.glob("images/*.jpg"):
        with (root / "masks" / f"{image.stem}.mat").open("rb") as file:
            yield {"image": image, "mask": scipy.io.loadmat(file)["groundtruth"]}


def open_images(root: Any) -> Rows:
    """Open Images' boxes, named by its table of codes. They are fractions of the image.

    So the plan also needs `coordinates = "fractions"`.
    """
    names = dict(csv.reader(next(root.glob("**/*class-descriptions*.csv")).open()))
    images = {path.stem: path for path in root.glob("**/*.jpg")}
    for table in root.glob("**/*annotations-bbox.csv"):
        by_image = defaultdict(list)
        for row in csv.DictReader(table.open()):
            if row["ImageID"] in images:
                by_image[row["ImageID"]].append(row)
        for name, rows in by_image.items():
            yield {
                "image": images[name],
                "boxes": [[row[key] for key in ("XMin", "YMin", "XMax", "YMax")] for row in rows],
                "box_labels": [names[row["LabelName"]] for row in rows],
                "split": next(s for s in ("train", "validation", "test") if s in table.name),
            }
