"""What turning a file into 8-bit RGB needs to know beside the file itself."""

from dataclasses import dataclass

FULL_RANGE = (0, 65535)
GREY = (128, 128, 128)  # hides neither black nor white


@dataclass(frozen=True)
class Rendering:
    """The choices that the graph's decoder and its NumPy twin share.

    Attributes:
        levels: The 16-bit values that become 0 and 255. None stands for `FULL_RANGE`.
        background: The colour that shows through transparency.
        bands: Those of a request's four channels that are red, green, blue and perhaps alpha.
            Records hold no others, so only a served graph needs it.
        only_jpegs_turn: The orientation of PNG and WebP files is not heeded. That is how records
            of format 1 were annotated, and how the graphs made before format 2 decode.
    """

    levels: tuple[int, int] | None = None
    background: tuple[int, int, int] = GREY
    bands: tuple[int, ...] | None = None
    only_jpegs_turn: bool = False


USUAL = Rendering()
