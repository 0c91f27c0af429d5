"""Which images may be copies of each other, though saved again, resized or slightly brightened.

A 64-bit hash proposes pairs, and their 16 x 16 thumbnails narrow them down. The hash alone would
also join blank images, the frames of a video, and one shape in several colours.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import PIL.Image
import xxhash

_SIDE, _COLOUR_SIDE = 16, 4
FINGERPRINT = np.dtype(
    [
        ("digest", "<u8"),  # of the stored bytes
        ("hash", "<u8"),  # 0 for an image with no pattern to know it by
        ("size", "<i4", 2),  # height and width
        ("grey", "u1", _SIDE**2),
        ("colour", "u1", 2 * _COLOUR_SIDE**2),
    ]
)

_COSINES = np.cos(np.outer(np.arange(9), np.arange(_SIDE) + 0.5) * np.pi / _SIDE)
_MIN_CONTRAST = 2.0  # the deviation of a thumbnail's grey levels
_MAX_SHIFT, MAX_GAIN, _MAX_TINT = 56, 1.4, 6
_PAIRS_AT_ONCE = 1 << 12
# Among images whose hashes agree, each meets this many neighbours; in a small set, more.
_NEIGHBOURS, _PAIRS_IN_A_SMALL_SET = 4, 1_000_000


def fingerprint(image: PIL.Image.Image, stored: bytes, size: tuple[int, int]) -> bytes:
    """One `FINGERPRINT` of an RGB image, decoded from `stored`, whose full size is `size`."""
    small = image.resize((_SIDE, _SIDE), PIL.Image.Resampling.BILINEAR, reducing_gap=8)
    small = small.convert("YCbCr")
    grey, colour = np.asarray(small)[..., 0], np.asarray(small.reduce(_SIDE // _COLOUR_SIDE))
    # The signs of the 64 coarsest cosine waves, after the first, which is the brightness.
    waves = (_COSINES @ grey @ _COSINES[:8].T).ravel()[1:65]
    # Symmetry leaves some waves at zero, where noise would choose their sign.
    signs = np.packbits(waves > 2 * grey.std()).view("<u8")[0]
    code = signs | np.uint64(1) if grey.std() >= _MIN_CONTRAST else 0
    values = (xxhash.xxh3_64_intdigest(stored), code, size, grey.ravel(), colour[..., 1:].ravel())
    return np.array(values, FINGERPRINT).tobytes()


def lookalikes(prints: np.ndarray) -> list[list[int]]:
    """The positions in an array of `FINGERPRINT` whose thumbnails are alike, in groups, in order.

    Of those with the same bytes, only the first is among them.
    """
    firsts = np.unique(prints["digest"], return_index=True)[1]
    patterned = firsts[prints["hash"][firsts] != 0]
    leaders = np.arange(len(prints))
    for candidates in _candidates(prints["hash"][patterned]):
        pairs = patterned[candidates]
        pairs = pairs[:, leaders[pairs[0]] != leaders[pairs[1]]]
        pairs = pairs[:, are_alike(prints, *pairs)]
        while pairs.size:  # a leader that is given two new ones keeps only one
            lower, higher = np.sort(leaders[pairs], axis=0)
            leaders[higher] = lower
            while (leaders[leaders] != leaders).any():
                leaders = leaders[leaders]
            pairs = pairs[:, leaders[pairs[0]] != leaders[pairs[1]]]
    return groups_by(leaders)


def groups_by(leaders: np.ndarray) -> list[list[int]]:
    """The positions that share their value with another, in groups, in order."""
    groups: dict[int, list[int]] = {}
    for position in np.flatnonzero(np.bincount(leaders)[leaders] > 1).tolist():
        groups.setdefault(leaders[position], []).append(position)
    return list(groups.values())


def _candidates(hashes: np.ndarray) -> Iterator[np.ndarray]:
    """Positions `[2, N]` of hashes that share four of their eight bytes, as within 4 bits all do.

    Sorting by each choice of four bytes makes such hashes neighbours.
    """
    ranked = np.argsort(hashes)
    parts = hashes[ranked].astype("<u8").view(np.uint8).reshape(-1, 8)
    reach = max(_NEIGHBOURS, _PAIRS_IN_A_SMALL_SET // max(len(hashes), 1))
    for shared in combinations(range(8), 4):
        # Each key carries its hash's rank, since a plain sort is far quicker than `argsort`.
        keys = np.arange(len(hashes), dtype="<u8")
        for place, byte in enumerate(shared, 4):
            keys.view(np.uint8)[place::8] = parts[:, byte]
        keys.sort()
        order, tops = keys.view("<u4").reshape(-1, 2).T
        starts = np.flatnonzero(tops[:-1] == tops[1:])
        for distance in range(1, reach + 1):
            starts = starts[starts + distance < len(order)]
            starts = starts[tops[starts] == tops[starts + distance]]
            if not len(starts):
                break
            pairs = order[[starts, starts + distance]]
            # A pair that also shares an earlier byte has been proposed already.
            earlier = [byte for byte in range(shared[-1]) if byte not in shared]
            yield ranked[pairs[:, (parts[pairs[0]] != parts[pairs[1]])[:, earlier].all(1)]]


def are_alike(prints: np.ndarray, ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each pair, whether a slight change of brightness explains all of their difference."""
    alike = np.zeros(len(ones), bool)
    for start in range(0, len(ones), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        pair = np.stack([ones[part], others[part]])
        greys = prints["grey"][pair].astype(np.float32)
        means = greys.mean(2, keepdims=True)
        greys -= means
        contrasts = np.sqrt(np.einsum("ijk,ijk->ij", greys, greys)) / _SIDE
        gain = (contrasts[1] / contrasts[0]).clip(1 / MAX_GAIN, MAX_GAIN)
        shift = abs(means[1] - means[0])[:, 0]
        worst = abs(greys[1] - greys[0] * gain[:, None]).max(1)
        tint = abs(np.diff(prints["colour"][pair].astype(np.int16), axis=0)[0]).max(1)
        # Resizing may move an image by a pixel, and brightening clips its highlights unevenly.
        resized = np.diff(prints["size"][pair], axis=0)[0].any(1)
        slack = 0.09 + 0.35 * resized + (shift - 1).clip(0) / 25
        allowance = 2 + contrasts.min(0) * slack.clip(max=1)
        alike[part] = (shift <= _MAX_SHIFT) & (worst <= allowance) & (tint <= _MAX_TINT + shift)
    return alike
