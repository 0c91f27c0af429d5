"""Guesses what the values in a dataset's masks mean."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ...errors import ShardsmithError, option
from ...targets.classes import MAX_ID, Classes, Color, Reading, are_grey
from ...targets.example import Example
from ...targets.mask_colors import BLACK, WHITE, as_color, as_hex, distinct, palette_conflict
from ...targets.mask_files import NOISE
from ...targets.mask_rules import READINGS, names_fit
from ..classes import refuse_title
from ..options import SourceOptions
from .mask_survey import Look, survey

_SAMPLE, _MOST_COLORS = 48, 64


class MaskGuess(NamedTuple):
    """The options to add to a plan, and why. `ids_seen` is empty unless unnamed ids need it."""

    keys: dict[str, Any]
    reason: str
    fits_classes: bool
    ids_seen: set[int]


def suggest_mask_values(
    spans: Sequence[list[Example]],
    classes: Classes | None,
    class_map: Mapping[str, str | None],
    options: SourceOptions,
) -> MaskGuess:
    """How to read the masks of these spans, oldest first. Raises if the user must say."""
    classes, reading = classes or Classes({}), options.mask_values
    masks = [[example for example in span if example.mask] for span in spans]
    if not any(masks) and (reading or options.mask_colors):
        name = option("mask_values" if reading else "mask_colors")
        raise ShardsmithError(f"{name} is for mask files, and there are none. Leave it out.")
    if not any(masks):
        return MaskGuess({}, "", True, set())
    if options.task == "detection" and reading != "instances":
        raise ShardsmithError(f"Masks give boxes only with {option('mask_values', 'instances')}.")
    reading = reading or ("colors" if options.mask_colors else None)
    reading = reading or ("ids" if classes.id_of_value or "255" in class_map else None)
    needs_all = len(masks) > 1 or bool(class_map and not classes.by_id and not options.mask_colors)
    is_said = reading == "ids" or options.mask_colors or (classes.colors and options.classes)
    if reading in ("binary", "instances") or (reading and is_said and not needs_all):
        return guess_from([], classes, options, reading)
    if not needs_all and len(own := masks[0]) > 2 * _SAMPLE:
        largest = sorted(own, key=lambda example: example.mask.size if example.mask else 0)[-8:]
        sample = survey(own[:: len(own) // _SAMPLE] + largest)
        with suppress(ShardsmithError):  # only all masks can justify a question
            keys, reason, fits, ids = guess_from([sample], classes, options, reading)
            is_white = all(look.is_black_and_white or look.is_blank for look in sample)
            is_sure = {"ids": any(i + 1 in ids for i in ids - {0}), "binary": is_white}
            is_blank = all(look.is_blank for look in sample)
            if fits and not is_blank and is_sure.get(keys["mask_values"], len(keys) == 1):
                return MaskGuess(keys, reason, fits, set())
    guess = guess_from([survey(span) for span in masks], classes, options, reading)
    return guess if needs_all else guess._replace(ids_seen=set())


def guess_from(
    spans: list[list[Look]],
    classes: Classes,
    options: SourceOptions,
    reading: Reading | None = None,
) -> MaskGuess:
    """The guess for these looks. A question's first line is the finding, its second the remedy."""
    looks, given = [x for span in spans for x in span if not x.is_blank], options.mask_colors
    is_painted = any(x.form in ("color", "palette") and not are_grey(x.colors) for x in looks)
    shown = {color for look in looks for color in look.colors} - {BLACK}
    is_known = 2 * len(shown & classes.colors.keys()) >= len(shown)
    has_table = not given and (is_known or (is_painted and options.classes))
    has_table = bool(classes.colors and has_table and (reading or not classes.is_default))
    is_foreign = classes.colors and is_painted and not (has_table or classes.is_default)
    named = Classes({}) if is_foreign and not options.classes else classes
    if not reading:
        reading = "colors" if has_table else _reading(looks, named, options)
        if reading == "ids" and _would_lose_white(looks, named, options):
            doubt = "Many masks mark mostly 255, which among ids means pixels to leave out."
            raise _either(doubt, "greys", "binary", "ids")
    colors = [as_color(text) for text in given]
    if reading in ("greys", "colors") and not has_table:
        found = (_greys(looks) if reading == "greys" else []) or _colors(spans)
        colors += [color for color in found if color not in colors]
    if len(colors) > max(_MOST_COLORS, len(given)):
        raise ShardsmithError(
            f"The masks hold {len(colors):,} colours.\nGive {option('classes')} a colour table, "
            f"or, if each object has its own, pass {option('mask_values', 'instances')}."
        )
    fits = named is classes and names_fit(classes, reading, len(colors))
    is_clear = len(colors) == 2 and colors[0] in (BLACK, WHITE)  # which name is whose
    if reading == "colors" and colors and classes.by_id and not is_clear:
        if options.classes and not given:
            raise ShardsmithError(
                f"The masks hold the colours {', '.join(map(as_hex, colors))}.\nList them with "
                f"{option('mask_colors')} in the order of {classes.origin}, or add them to it."
            )
        fits = False
    if not fits and reading != "colors":
        refuse_title(classes, set(range(len(colors) or 2)))
    keys = {"mask_values": reading} | ({"mask_colors": (*map(as_hex, colors),)} if colors else {})
    fits = fits or bool(options.classes)
    reason = READINGS[reading] + ("." if fits else f"; {classes.origin} does not fit them.")
    return MaskGuess(keys, reason, fits, _values(looks) if reading == "ids" else set())


def _reading(looks: list[Look], classes: Classes, options: SourceOptions) -> Reading:
    named, values, forms = classes.by_id.keys(), _values(looks), Counter(x.form for x in looks)
    greys = _greys(looks) if options.ignore_id is None else []
    if _are_binary(looks, greys, classes, options):
        return "binary"
    if palette_conflict({entry for look in looks for entry in look.palette}):
        return "colors"
    in_color = forms["color"] + forms["rgb"] + (0 if named else forms["palette"])
    if forms["color"] and 2 * in_color >= len(looks):
        uses = Counter(color for look in looks for color in look.colors - {BLACK})
        if not named and len(looks) > 3 and [*uses.values()].count(1) > max(16, 0.8 * len(uses)):
            raise _either("Hardly a colour is in two masks.", "instances", "colors")
        # The colours that number objects are used the less often, the higher their number.
        ranks = {color: n for n, (color, _) in enumerate(uses.most_common(), 1)}
        numbers = [{ranks[color] for color in look.colors - {BLACK}} for look in looks]
        may_count = len(ranks) > 2 or len(distinct(uses, uses, NOISE)) < len(ranks)  # look alike
        if not named and may_count and _are_numbered(looks, numbers):
            raise _either("The masks' colours seem to number objects.", "instances", "colors")
        if not named and _are_dealt_at_random(looks, uses):
            raise _either("The masks' colours seem to be picked at random.", "instances", "colors")
        return "ids" if classes.colors.keys() >= set(_colors([looks])) else "colors"
    if named and (values <= {0, 255, *named} or (options.classes and not greys)):
        return "ids"
    if greys:
        return "ids" if options.classes and len(named) != len(greys) > 2 else "greys"
    if len(named) <= 2 and _are_numbered(looks, [x.values - {0, 255} for x in looks]):
        raise _either("The masks seem to number their objects, not classes.", "instances", "ids")
    top = max(values - {255}, default=0)
    if options.ignore_id is None and not named and max(64, 8 * len(values)) < top < 255:
        raise _either(f"The masks hold only {sorted(values)}.", "greys", "instances", "ids")
    return "ids"


def _are_binary(
    looks: list[Look], greys: list[Color], classes: Classes, options: SourceOptions
) -> bool:
    """Whether four in five masks are black and white. The rest will be bad files."""
    named, ignored = classes.by_id.keys(), options.ignore_id
    whites = sum(x.is_black_and_white or x.values - {0, ignored} == {255} for x in looks)
    specked = sum(look.is_specked for look in looks)
    whites += specked if specked < whites else 0  # in most masks, they would be classes
    ones = [x.form for x in looks if x.values - {0} == {1} and not x.is_black_and_white]
    others, soft = len(looks) - whites - len(ones), sum(look.is_soft for look in looks)
    has_third = others and len(greys) > 2 and _are_even(greys) and 2 * soft < len(looks)
    is_declared = options.classes or 255 in named or named & _values(looks) - {0}
    if ignored in (0, 255, MAX_ID) or has_third or 5 * others > len(looks):
        return False
    if named == {0} or not whites or (is_declared and not names_fit(classes, "binary")):
        return named == {0}
    plain = len(ones) - ones.count("bit")
    is_sure = bool(not plain or soft or plain == 1 < whites)
    has_both = any(look.values >= {1, 255} and not look.is_specked for look in looks)
    if not (is_sure or has_both or options.classes or ignored):
        raise ShardsmithError(
            f"{plain:,} masks hold 0 and 1, {whites:,} hold 0 and 255, and none holds both.\n"
            f"If 255 is the same class as 1, pass {option('mask_values', 'binary')}. If it marks "
            f"pixels to leave out, pass {option('ignore_id', 255)}."
        )
    return is_sure


def _would_lose_white(looks: list[Look], classes: Classes, options: SourceOptions) -> bool:
    """Whether 255 is most of what is marked, or all in many masks, and nothing accounts for it."""
    is_listed = options.classes and classes.by_id.keys() <= {0, *_values(looks)}
    is_said = options.ignore_id is not None or 255 in classes.by_id or is_listed
    shares = [look.white_share for look in looks]
    return not is_said and (2 * sum(shares) > len(looks) or shares.count(1) > 5 + len(looks) / 20)


def _are_numbered(looks: list[Look], numbers: Sequence[Set[int]]) -> bool:
    """Whether the masks count 1, 2, 3 up to a number that varies, or hold very many objects."""
    objects = [*filter(None, numbers)]
    apart = [x.has_separate_objects for x, ids in zip(looks, numbers, strict=True) if len(ids) > 1]
    counts, are_apart = sorted(map(len, objects)) or [0], 2 * sum(apart) > len(apart)
    gapless = sum(max(ids) <= 1.1 * len(ids) + (max(ids) > 255) for ids in objects)
    if len(objects) > 3 and gapless >= 0.85 * len(objects) and counts[0] < counts[-1]:
        return are_apart or counts[-1] > 2 * counts[0] + 20
    return are_apart and (counts[len(counts) // 2] > 32 or len(_values(looks)) > 256)


def _are_dealt_at_random(looks: list[Look], uses: Counter[Color]) -> bool:
    """Whether five or more colours are about equally common, as classes hardly ever are.

    Where most masks have every colour, as with the organs of a scan, their areas must be alike too.
    """
    counts = np.array([*uses.values()])
    if len(counts) < 5 or counts.sum() < 1.5 * len(looks) or len(looks) < 4:
        return False
    share = counts.mean() / len(looks)
    by_chance = counts.mean() * (1 - share)  # the variance of a binomial count
    are_objects = sum(x.has_like_areas or (x.has_separate_objects and share < 0.8) for x in looks)
    return bool(counts.var() <= 3 * by_chance + 1 and 2 * are_objects > len(looks))


def _greys(looks: list[Look]) -> list[Color]:
    """The greys, if they are evenly spaced or far apart, perhaps but for those of a few masks."""
    uses = Counter(c for look in looks if look.form not in ("color", "bit") for c in look.colors)
    usual = {color for color, count in uses.items() if 5 * count > len(looks)}
    is_rest_rare = 5 * sum(not look.colors <= usual for look in looks) <= len(looks)
    tries = [s for s in (set(uses), usual if is_rest_rare else set()) if len(s) > 1 and are_grey(s)]
    even = [distinct({BLACK, *s}, uses, 1) for s in tries if (1, 1, 1) not in s and len(s) <= 64]
    apart = [s for s in map(sorted, tries) if np.diff(s, axis=0).min() >= 8 and s[-1][0] > 32]
    apart = [s for s in apart if s[-1] != WHITE or not 0 < s[-2][0] <= 32]  # low ids beside a void
    found = [s for s in even if len(s) > 2 and _are_even(s)] + apart
    return next((greys for greys in found if greys != [BLACK, WHITE]), [])


def _colors(spans: list[list[Look]]) -> list[Color]:
    """The masks' colours span by span, so that no id moves. Black, or else white, comes first."""
    found: list[Color] = []
    for span in spans:
        uses = Counter(color for look in span for color in look.colors if max(color) < 256)
        noise = NOISE if any(look.is_smoothed for look in span) else 0
        new = [color for color in distinct(uses, uses, noise) if color not in found]
        found += sorted(new, key=lambda c: c != BLACK and (c != WHITE or BLACK in uses))
    return found


def _either(found: str, *readings: Reading) -> ShardsmithError:
    ways = (f"{option('mask_values', each)} if {READINGS[each].lower()}" for each in readings)
    return ShardsmithError(f"{found}\nPass {', or '.join(ways)}.")


def _are_even(greys: list[Color]) -> bool:
    return bool(np.abs(np.linspace(0, 255, len(greys)) - [c[0] for c in greys]).max() <= 1)


def _values(looks: list[Look]) -> set[int]:
    return {value for look in looks for value in look.values}
