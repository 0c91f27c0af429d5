"""Guesses which examples must stay in one split, so that our own cut does not leak."""

import itertools
import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator

from ...targets.example import Example
from ..classes import labels_of
from ..copies import are_copies
from ..files.delimited import plain
from ..splits import group_keys, own_keys
from .patterns import grouped
from .scene import is_good_share, spread
from .words import means_images

# The wider a kind of group is, the earlier it stands.
_KINDS = (
    "group patient subject participant case study exam slide lesion video vid sequence seq clip "
    "series"
)
_COLUMN = "(source)?({})(instanceu)?(id|no|num|number|name|code)?"
_MANY_FOLDERS, _LEAST_STRIDE, _GROUPS_A_CLASS = 5, 16, 10
_AUGMENTED = "aug|[hv]?flip|mirror|rot|blur|nois|bright|contrast|crop|zoom|shift|shear|copy"
_ENDINGS = [rf"[-_ ]+(?i:{_AUGMENTED})[^./\n]*", r" ?\(\d+\)", r"(?<=\d)_\d+", r"(?<=\D)_\d\d?"]
_ENDINGS += [r"(?<=\d)[-_ ][A-Za-z][^./\n]*+"]
"""What a variant adds to the name of its original."""
_VIEW = r"(?<=\d)[a-d](?![^.\n])"  # `15a` and `15b`
_LEADING = r"(?<![^/])([A-Za-z]*[-_]?\d+(?=[-_ .])|[^/]+)[^/]*$"  # or else the whole name
_LAST = r"\d+(?=[^\d/]*$)|(?<![^/])[^\d/]+$"  # a name's last number, or else the whole name
_SERIES = r"^(?:.*\d[^/]*(?=[-_]\d+\.\w+$)|.+)"  # `car12` of `car12_01.jpg`, or else the whole id
_NAME, _FRAME = "[^/]+$", re.compile(r"(?i)(frame[-_]?\d+|\d{5,})\.\w+")
_TILES = [
    r"[-_ ]+(?i:tile|patch|chip|crop)[-_ ]?\d[^./\n]*",
    r"[-_ ]+(?i:(?:[xyrc]|row|col)[-_]?\d+[-_]?){2}[^./\n]*",
]
"""What a tile adds to the name of its photo, which is seldom there itself."""


def suggest_group(examples: list[Example]) -> tuple[str, str] | None:
    """A value for `group` that puts some of the examples together, and its reason; or None."""
    for group, reason in _candidates(examples):
        if 1 < (count := len(set(group_keys(examples, group)))) < len(examples):
            return group, f"{reason}, so eval is cut from {count:,} whole groups."
    return None


def names_a_group(column: str, given: str | None) -> bool:
    """Whether a column is the `group` that is given, or else one that would be guessed."""
    usual = _COLUMN.format("|".join(_KINDS.split()))
    return plain(column) == plain(given) if given else bool(re.fullmatch(usual, plain(column)))


def _candidates(examples: list[Example]) -> Iterator[tuple[str, str]]:
    columns = next((example.columns for example in examples if example.columns), {})
    for kind in _KINDS.split():
        for column in (c for c in columns if re.fullmatch(_COLUMN.format(kind), plain(c))):
            yield column, f"Rows share the column {column!r}"
    for kind in _KINDS.split()[1:]:
        numbered = re.compile(rf"(?i)(?<![a-z])({kind}[-_ ]?\d+)")
        if all(numbered.search(example.id) for example in examples):
            yield numbered.pattern, f"Paths share a numbered {kind}"
    names = [posixpath.basename(example.id) for example in examples]
    labels = {str(label[0]) for label in labels_of(examples)}
    if _lie_in_series(examples, labels):
        yield "(.*)/", "Each folder holds one series of frames or slices"
    stems = {name.rpartition(".")[0] for name in names}
    variants, least = _variants(stems, len(labels)), _GROUPS_A_CLASS * max(len(labels), 2)
    # A sample spares the search where no name has a number and then another part.
    goes_on = any(re.search(r"\d.*[-_ .].*\.", name) for name in spread(names, 500))
    if goes_on and _joins_photos(examples, variants or _NAME, _LEADING, least):
        yield _LEADING, "Names start with a number that several share, as a patient's images do"
    if _add_words_before_numbers(stems) and _joins_photos(
        examples, variants or _NAME, _LAST, _GROUPS_A_CLASS
    ):
        yield _LAST, "Some files are named as variants of the photo with the same last number"
    has_copies = len({*names}) < len(names) < 4 * len({*names}) and _has_copies(examples, labels)
    photo = variants or (_NAME if has_copies else ".+")
    if goes_on and _joins_photos(examples, photo, _SERIES, least):
        yield _SERIES, "Names differ only in their last number, as the views of one thing do"
    if variants:
        yield variants, "Some files are named as variants or tiles of one photo"
    if has_copies:
        yield _NAME, "Some images are copies of their namesakes in other folders"


def _lie_in_series(examples: list[Example], classes: set[str]) -> bool:
    """Whether there are many folders, each for one video or scan, that are no classes.

    Their files are numbered anew in each, or start with its name. The folders must be numbered too,
    unless the files are numbered as frames are, since `cat/1.jpg` and `dog/1.jpg` are no series.
    """
    paths = [example.id.rpartition("/") for example in examples]
    own = {
        folder: next((n for n in reversed(folder.split("/")) if not means_images(n)), "")
        for folder in {folder for folder, _, _ in paths}
    }
    least = max(_MANY_FOLDERS, len({example.label for example in examples}) + 1)
    if len(own) < least or not classes.isdisjoint(own.values()):
        return False
    are_anew = len({name for _, _, name in paths}) * 2 <= len(paths)
    if all(re.search(r"\d", name) for name in own.values()):
        return are_anew or all(name.startswith(own[folder]) for folder, _, name in paths)
    return are_anew and all(_FRAME.fullmatch(name) for _, _, name in paths)


def _joins_photos(examples: list[Example], photo: str, number: str, least: int) -> bool:
    """Whether a number in the names joins photos, and parts none from its variants.

    `photo` and `number` find these in an id. With fewer than `least` numbers they may be classes.
    """
    pairs = {*zip(group_keys(examples, photo), group_keys(examples, number), strict=True)}
    sizes = Counter(key for _, key in pairs)
    are_many = least <= len(sizes) <= 0.9 * len(pairs)
    return are_many and max(sizes.values()) <= len(pairs) / 10 and len(dict(pairs)) == len(pairs)


def _add_words_before_numbers(stems: set[str]) -> bool:
    """Whether many stems are another with words added, as `blur_img_7` and `img_rot90_7` are."""

    def has_original(stem: str) -> bool:
        cuts = [0, *(match.end() for match in re.finditer("[-_ ]", stem))]
        return any(stem[:a] + stem[b:] in stems for a, b in itertools.combinations(cuts[:12], 2))

    sample = spread(sorted(stems), 500)
    return is_good_share(sum(map(has_original, sample)), len(sample))


def _has_copies(examples: list[Example], classes: set[str]) -> bool:
    """Whether images of one name and size, which the cut would part, have the same bytes."""
    images = dict(zip(own_keys(examples, classes), (e.image for e in examples), strict=True))
    alike = grouped(filter(None, images.values()), lambda i: (posixpath.basename(i.path), i.size))
    return any(are_copies(*each[:2]) for each in spread([e for e in alike if e[1:]], 8))


def _variants(stems: set[str], classes: int) -> str | None:
    """A regular expression that finds the original's name in a variant's, if there are variants.

    An ending counts if most stems that have it lie beside their original, so `cat_1` and `cat_2`
    are no variants. Nor are they beside `cat`, if each class has just one such original.
    """
    lines, start, endings = "\n".join(stems), "", []
    if ".rf." in lines:  # Roboflow
        endings.append(r"\.rf\.[0-9a-f]+")
    if re.search(r"(?m)^aug\w*_.+_\d+_\d+$", lines):  # Keras
        start, endings = "(?:aug[a-z]*_)?", [*endings, r"_\d+_\d+(?=\.)"]

    def originals_by(ending: str) -> list[str]:
        ends = (match.start() for match in re.finditer(rf"(?m){ending}(?:\.rf\.\w+)?$", lines))
        return [lines[lines.rfind("\n", 0, end) + 1 : end] for end in ends]

    offsets = {int(n) for pair in re.findall(r"(?m)[-_](\d+)[-_](\d+)$", lines) for n in pair}
    first = min(offsets, default=2)  # as in `NAME_0_256` or `NAME_1_257`
    is_grid = first < 2 and math.gcd(*(n - first for n in offsets)) >= _LEAST_STRIDE
    for ending in _TILES + [r"[-_]\d+[-_]\d+(?![^.\n])"] * is_grid:
        photos = originals_by(ending)
        if classes < len({*photos}) < len(photos):  # `cat_patch_1` names only its class
            endings.append(ending)
    if len({*originals_by(_VIEW)}) < len(originals_by(_VIEW)):
        endings.append(_VIEW)
    for ending in _ENDINGS:
        originals = originals_by(ending)
        present = [original for original in originals if original in stems]
        is_class = len({*present}) <= classes and len(present) * 2 > len(stems)
        if len(present) * 2 > len(originals) and not is_class:
            endings.append(ending)
    return rf"(?<![^/]){start}([^/]+?)(?:{'|'.join(endings)})*(?:\.\w+)?$" if endings else None
