"""What every kind of input becomes: features, and batches of values for them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..errors import ShardsmithError
from ..features import Feature, Image, Mask
from ..features.specs import to_feature
from ..features.stacks import Dimensions
from ..features.structure import describe

# A batch is large enough to spread the cost of a call, and small enough to keep memory flat.
BATCH_ROWS, BATCH_BYTES = 4096, 4 << 20


@dataclass(frozen=True)
class Batches:
    features: dict[str, Feature]
    structure: Any
    batches: Iterable[dict[str, Any]]
    count: int | None


def declared_features(overrides: Any) -> dict[str, Feature]:
    """The user's `features=` by field name. They may be nested as the rows are."""
    if overrides is None:
        return {}
    _, paths = describe(overrides, lambda node: isinstance(node, Mapping) or type(node) is tuple)
    specs = {name: follow(overrides, path) for name, path in paths.items()}
    return {name: to_feature(name, spec) for name, spec in specs.items() if spec is not None}


def follow(node: Any, path: Iterable[Any]) -> Any:
    for key in path:
        node = node[key]
    return node


def check_declared(declared: Mapping[str, Feature], names: Iterable[str]) -> None:
    fields = list(names)
    if not fields:
        raise ShardsmithError("the rows have no fields; there is nothing to write")
    for name in (name for name in declared if name not in fields):
        raise ShardsmithError(f"features= names {name!r}, but the fields are {fields}")


def fitted(name: str, feature: Feature, dtype: str | None, shape: Dimensions | None) -> Feature:
    """A declared image or mask with the shape of the pixels given for it, which it reads back."""
    if dtype == "string" or shape is None or len(shape) not in (2, 3):
        return feature
    try:
        if isinstance(feature, Image) and feature.shape is None:
            return replace(feature, shape=shape, dtype=dtype if dtype == "uint16" else "uint8")
    except ShardsmithError as error:
        raise ShardsmithError(f"field {name!r}: {error}") from None
    if isinstance(feature, Mask) and feature.shape == (None, None):
        return replace(feature, shape=shape[:2])
    return feature
