"""What the names of folders and files usually mean."""

import functools
import itertools
import re

from ...store.split_names import FOLDER_SPLITS


def word_set(text: str) -> frozenset[str]:
    """The words of a text, which is shorter to write than a set."""
    return frozenset(text.split())


_IMAGE_WORDS = word_set(
    "frame frames image images img imgs input inputs jpeg jpegimages jpg original originals photo "
    "photos pic pics pictures raw rgb"
)
_DATA_WORDS = word_set("data dataset datasets")
_MASK_WORDS = word_set(
    "ann anno annos annot annotation annotations anns groundtruth gt gts label labelids labels "
    "lbl manual mask masks matte mattes seg segm segmaps segmentation segmentations segs semantic "
    "semseg stuffthingmaps target targets trimap trimaps truth"
)
_PREVIEWS = word_set(
    "colormaps overlay overlays panoptic preview previews superpixels thumbnails thumbs vis "
    "visualization visualizations viz"
)
_NOT_CLASS_IDS = _PREVIEWS | word_set(
    "border borders boundaries boundary color colored colors colour coloured colours contours "
    "depth edge edges instance instances object objects parts"
)
_SURROUNDINGS = word_set(
    "asset assets banner banners chart charts demo diagram diagrams doc docs documentation example "
    "examples fig figs figure figures graphs log logo logos logs media notebook notebooks out "
    "output outputs paper plot plots public readme report reports resources result results run "
    "runs sample samples screenshot screenshots site src static templates uploads web website www"
)
_PREDICTIONS = re.compile(
    r"(^|[\W_])(pred|preds|predict|predicted|predictions?|submissions?)([\W\d_]|$)", re.IGNORECASE
)
_RUNS = word_set("classify detect obb pose segment train val")
_CAMERA = re.compile(r"dsc[nf]?|pxl|gopr|dji|screen ?shot|scan|sample|file", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_a-zA-Z]+")
_AFTER_SPLITS = _MASK_WORDS | _IMAGE_WORDS | _DATA_WORDS
_AFTER_SPLITS |= word_set("crop crops dir file files folder patch patches tile tiles")
_GLUED = re.compile(r"(train|valid|val|test)(.+)")


@functools.lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """In lower case: `gtFine_labelIds` is gt, fine, label, ids; `valannot` is val, annot."""
    found: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        glued = _GLUED.fullmatch(word)
        is_two = glued and glued[2] in _AFTER_SPLITS
        found += glued.groups() if glued and is_two else [word]
    return tuple(found)


def split_named(name: str) -> str | None:
    """The split, if the name says nothing else: `Train`, `val2017`."""
    return FOLDER_SPLITS.get("".join(words(name)))


@functools.lru_cache(maxsize=4096)
def split_in(name: str) -> str | None:
    """The one split that a name mentions: `seg_train`, `instances_val2017`."""
    splits = {FOLDER_SPLITS[word] for word in words(name) if word in FOLDER_SPLITS}
    return splits.pop() if len(splits) == 1 else None


def without_split(name: str) -> str:
    """The words of a name, but for those of splits."""
    return " ".join(word for word in words(name) if word not in FOLDER_SPLITS)


def mentions_images(name: str) -> bool:
    """Whether any word of a name is a usual one for images."""
    return not _IMAGE_WORDS.isdisjoint(words(name))


def mentions_masks(name: str) -> bool:
    """Whether any word of a name is a usual one for masks."""
    return not _MASK_WORDS.isdisjoint(words(name))


def mentions_data(name: str) -> bool:
    """Whether any word of a name is a usual one for a whole dataset."""
    return not _DATA_WORDS.isdisjoint(words(name))


def means_images(name: str) -> bool:
    """True of `images` and `train_images`, not of `cat_images`."""
    rest = without_split(name).split()
    return bool(rest) and _IMAGE_WORDS.issuperset(rest)


def is_telling(name: str) -> bool:
    """Whether a folder's name could be a class's, as `images` and `train` cannot."""
    return not (means_images(name) or split_named(name))


def may_name_a_class(start: str) -> bool:
    """Whether the start of a file's name could be a class, as `IMG`, `DSC` and `test` cannot."""
    is_role = mentions_images(start) or mentions_masks(start) or split_named(start)
    is_other = is_role or re.search(r"\d", start) or _CAMERA.fullmatch(start)
    return start[:1].isalpha() and not is_other


def means_masks(name: str) -> bool:
    """True of `masks` and `trainannot`, not of `with_mask`."""
    rest = without_split(name).split()
    return mentions_masks(name) and (_MASK_WORDS | {"ground", "class", "fine"}).issuperset(rest)


def means_data(name: str) -> bool:
    """True of `data` and `train_images`: names that say what a folder is, and are no class."""
    roles = _IMAGE_WORDS | _MASK_WORDS | _DATA_WORDS | {"set", "split", "list"}
    return bool(words(name)) and roles.issuperset(without_split(name).split())


def names_a_part(name: str) -> bool:
    """True of `Dataset 2` and `train_images`, not of `raw`, `train` or `data center`."""
    rest = without_split(name).split()
    is_bare = bool(rest) and (_IMAGE_WORDS | _DATA_WORDS).issuperset(rest)
    return is_bare and bool(mentions_data(name) or split_in(name))


def is_side_product(name: str) -> bool:
    """Instance ids, previews and the like, which datasets ship beside their class masks."""
    return not _NOT_CLASS_IDS.isdisjoint(words(name))


def mentions_previews(name: str) -> bool:
    """True of `vis_results`, but not of the side products that may be classes, such as `edge`."""
    return not _PREVIEWS.isdisjoint(words(name))


def is_surrounding(name: str) -> bool:
    """Whether a folder is named like a project's figures, results or web pages."""
    rest = [word for word in words(name) if word not in _IMAGE_WORDS]
    return bool(rest) and (_SURROUNDINGS.issuperset(rest) or is_prediction(name))


def is_augmented(name: str) -> bool:
    """Whether a folder is named for altered copies of other images."""
    return any(word == "aug" or word.startswith("augment") for word in words(name))


def is_prediction(path: str) -> bool:
    """Whether a path is named as a model's answers are."""
    return bool(_PREDICTIONS.search(path))


def is_run(folders: list[str]) -> bool:
    """Whether a path leads into what Ultralytics writes, such as `runs/detect`."""
    return any(a.lower() == "runs" and b.lower() in _RUNS for a, b in itertools.pairwise(folders))


def mentions_labels(name: str) -> bool:
    """Whether a name speaks of annotations of any kind: `imagelabels`, `train_gt`, `bboxes`."""
    return mentions_masks(name) or bool(re.search(r"label|anno|box|landmark", name.lower()))
