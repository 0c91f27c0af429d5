"""What may be asked of preprocessing. It imports nothing heavy, so that `--help` can list it."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

Side = Annotated[int, Field(ge=1, le=8192)]
TRIAL_SIZE = (128, 128)  # at which code is tried before the data has chosen the size
Fit = Literal["stretch", "pad", "crop"]
Decode = Literal["exact", "scaled"]
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Deviation = Annotated[float, Field(gt=0, le=1)]
MeanAndStd = tuple[
    tuple[_Fraction, _Fraction, _Fraction], tuple[_Deviation, _Deviation, _Deviation]
]
Normalization = Literal["dataset", "imagenet", "0..1", "-1..1", "0..255"] | MeanAndStd


def _has_area(region: tuple[float, ...]) -> tuple[float, ...]:
    if not (region[0] < region[2] and region[1] < region[3]):
        raise ValueError("a region is (ymin, xmin, ymax, xmax), with each min below its max")
    return region


def _listed(numbers: Any) -> Any:
    """Numbers that are typed as one text, such as "0,1,2" or "(0; 1; 2)", as a list."""
    return re.findall(r"[^\s,;()\[\]]+", numbers) if isinstance(numbers, str) else numbers


def _counted(count: int, form: str) -> BeforeValidator:
    def check(numbers: Any) -> Any:
        if isinstance(numbers := _listed(numbers), list | tuple) and len(numbers) != count:
            raise ValueError(form)
        return numbers

    return BeforeValidator(check)


def _rises(levels: tuple[int, int]) -> tuple[int, int]:
    if levels[0] >= levels[1]:
        raise ValueError("levels are low,high, with low below high")
    return levels


def _as_colours(bands: tuple[int, ...]) -> tuple[int, ...]:
    if len(bands) not in (1, 3, 4):
        raise ValueError("name three bands, one for grey, or four of which the last is alpha")
    return bands * 3 if len(bands) == 1 else bands


_Level = Annotated[int, Field(ge=0, le=65535)]
_Byte = Annotated[int, Field(ge=0, le=255)]
Region = Annotated[
    tuple[_Fraction, _Fraction, _Fraction, _Fraction],
    _counted(4, "a region is four numbers in 0..1: ymin,xmin,ymax,xmax"),
    AfterValidator(_has_area),
]
Levels = Annotated[
    tuple[_Level, _Level],
    _counted(2, "levels are two numbers in 0..65535: low,high"),
    AfterValidator(_rises),
]
Colour = Annotated[tuple[_Byte, _Byte, _Byte], _counted(3, "a colour is R,G,B in 0..255")]
Bands = Annotated[
    tuple[_Level, ...],
    BeforeValidator(lambda bands: [bands] if isinstance(bands, int) else _listed(bands)),
    AfterValidator(_as_colours),
]
