"""What may be asked of preprocessing. It imports nothing heavy, so that `--help` can list it."""

from typing import Annotated, Literal

from pydantic import Field

Side = Annotated[int, Field(ge=1, le=8192)]
Fit = Literal["stretch", "pad", "crop"]
_Mean = Annotated[float, Field(ge=0, le=1)]
_Deviation = Annotated[float, Field(gt=0, le=1)]
MeanAndStd = tuple[tuple[_Mean, _Mean, _Mean], tuple[_Deviation, _Deviation, _Deviation]]
Normalization = Literal["dataset", "imagenet", "0..1", "-1..1", "0..255"] | MeanAndStd
