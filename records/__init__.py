"""Self-describing TFRecords: write any dataset and read it back with only its path."""

from typing import TYPE_CHECKING

from . import lazy as lazy  # It must be loaded before a fork, to notice it.
from .errors import ShardsmithError

if TYPE_CHECKING:
    from .auditing.findings import audit
    from .converting.conversion import convert, plan
    from .features import Boxes, Image, Label, Mask, Ragged, Sparse, Tensor
    from .reading.handle import open
    from .reading.reader import read
    from .reading.verification import verify
    from .writing.writer import write

__all__ = [
    "Boxes",
    "Image",
    "Label",
    "Mask",
    "Ragged",
    "ShardsmithError",
    "Sparse",
    "Tensor",
    "audit",
    "convert",
    "open",
    "plan",
    "read",
    "verify",
    "write",
]

_MODULES = {
    **dict.fromkeys(["Boxes", "Image", "Label", "Mask", "Ragged", "Sparse", "Tensor"], "features"),
    "audit": "auditing.findings",
    "convert": "converting.conversion",
    "open": "reading.handle",
    "plan": "converting.conversion",
    "read": "reading.reader",
    "verify": "reading.verification",
    "write": "writing.writer",
}
__getattr__ = lazy.public_names(__name__, _MODULES)


def __dir__() -> list[str]:
    return __all__
