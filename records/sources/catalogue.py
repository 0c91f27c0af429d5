"""Every layout, by the name that users give it. A new one is a module in `formats` and a line here.

The modules are not imported, so that listing the choices loads none of them.
"""

from typing import NamedTuple


class Layout(NamedTuple):
    """A layout's module in `formats`, its name in messages, and the options particular to it."""

    module: str
    title: str
    options: str


_DRAWN = "images annotations coordinates"
_TAGGED = f"{_DRAWN} label_column"
_COLUMNS = "annotations image_column label_column column_roles label_separator run_order box_format"

LAYOUTS = {
    "reader": Layout("own", "a format of your own", "reader box_format coordinates"),
    "voc": Layout("voc", "Pascal VOC", f"{_DRAWN} masks"),
    "coco": Layout("coco", "COCO", _DRAWN),
    "yolo": Layout("yolo", "YOLO boxes", "images annotations yolo_line class_lists"),
    "labelme": Layout("labelme", "labelme", _TAGGED),
    "cvat": Layout("cvat", "CVAT XML", _TAGGED),
    "via": Layout("via", "VIA", _TAGGED),
    "label-studio": Layout("label_studio", "Label Studio", _TAGGED),
    "createml": Layout("createml", "Create ML", _DRAWN),
    "kitti": Layout("kitti", "KITTI", _DRAWN),
    "dota": Layout("dota", "DOTA's oriented boxes", _DRAWN),
    "keras-yolo": Layout("keras_yolo", "keras-yolo3's lists of boxes", _DRAWN),
    "tfrecords": Layout("tfrecords", "Object Detection API records", "annotations"),
    "table": Layout(
        "table", "a table of images", f"{_DRAWN} {_COLUMNS} masks column_names without_objects"
    ),
    "parquet": Layout("parquet", "Parquet with image columns", f"{_COLUMNS} coordinates"),
    "webdataset": Layout("webdataset", "WebDataset shards", "images image_column label_column"),
    "names": Layout("names", "labels in file names", "images label_pattern"),
    "pairs": Layout("pairs", "image and mask pairs", "images masks mask_classes without_masks"),
    "folders": Layout("folders", "a folder per class", "images annotations"),
    "unlabelled": Layout("unlabelled", "images without labels", "images"),
}
LAYOUT_OPTIONS = sorted({name for layout in LAYOUTS.values() for name in layout.options.split()})
"""The options that only some layouts can use."""
