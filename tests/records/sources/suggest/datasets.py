"""Small generated datasets of each kind, for tests that hold for all of them."""

from ..formats.test_objects import BOX, coco, xml
from ..helpers import stripes

STEMS = [f"part{n:02}" for n in range(24)]
NAMES = dict(zip(STEMS, ["bolt", "nut"] * 12, strict=True))
SPLITS = dict(zip(STEMS, ["train"] * 18 + ["val"] * 6, strict=True))
LINE = "0 .5 .5 .2 .2"


def each(*patterns):
    """A file for each stem. A pattern may come with its content."""
    pairs = [(pattern, None) if isinstance(pattern, str) else pattern for pattern in patterns]
    return {
        pattern.format(stem=stem, name=NAMES[stem], split=SPLITS[stem]): content
        for stem in STEMS
        for pattern, content in pairs
    }


def _coco():
    objects = (BOX | {"image_id": number} for number in range(len(STEMS)))
    return coco([f"{stem}.jpg" for stem in STEMS], *objects)


_ROWS = "".join(f"{stem}.jpg,{name}\n" for stem, name in NAMES.items())
_SHAPE = {"label": "nut", "shape_type": "rectangle", "points": [[2, 1], [10, 5]]}
DATASETS = {
    "folders": each("{name}/{stem}.jpg"),
    "split folders": each("{split}/{name}/{stem}.jpg"),
    "pairs": each("images/{stem}.jpg", ("masks/{stem}.png", stripes(0, 255))),
    "split pairs": each(
        "{split}/{stem}_sat.jpg", ("{split}/{stem}_mask.png", stripes(0, 128, 255))
    ),
    "unnamed pairs": each("scans/{stem}.jpg", "drawn/{stem}.png"),
    "objects": each(
        "images/{stem}.jpg",
        ("masks/{stem}_head.png", stripes(255, 0)),
        ("masks/{stem}_shaft.png", stripes(0, 255)),
    ),
    "voc": each("JPEGImages/{stem}.jpg", ("Annotations/{stem}.xml", xml(("nut", 2, 1, 10, 5))))
    | {"ImageSets/Main/train.txt": "\n".join(STEMS[:20]), "ImageSets/Main/val.txt": STEMS[20]},
    "yolo": each("{split}/images/{stem}.jpg", ("{split}/labels/{stem}.txt", LINE))
    | {"data.yaml": "train: train/images\nval: val/images\nnames: [nut]"},
    "coco": each("images/{stem}.jpg") | {"annotations/boxes.json": _coco()},
    "labelme": each("day/{stem}.jpg", ("day/{stem}.json", {"shapes": [_SHAPE], "imageData": None})),
    "table": each("images/{stem}.jpg") | {"labels.csv": "image,label\n" + _ROWS},
}
