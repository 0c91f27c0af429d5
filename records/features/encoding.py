"""Batches of values to serialized Examples."""

from collections.abc import Mapping
from typing import Any

from ..errors import ShardsmithError
from . import Feature
from .stacks import count_rows
from .wire import Column, RowError, serialize


def encode_batch(
    features: Mapping[str, Feature], batch: Mapping[str, Any], *, first_row: int = 0
) -> list[bytes]:
    """One serialized Example for each row. The same input gives the same bytes in any process.

    `batch` holds a tensor, array, RaggedTensor, SparseTensor or list for each feature, with rows
    along the first axis. Errors count rows from `first_row`.
    """
    if batch.keys() != features.keys():
        raise ShardsmithError(f"the fields {sorted(batch)} are not the features {sorted(features)}")
    counts = {name: count_rows(values) for name, values in batch.items()}
    if len(set(counts.values())) > 1:
        raise ShardsmithError(f"the fields differ in their number of rows: {counts}")
    columns: dict[str, Column] = {}
    for name, feature in features.items():
        try:
            columns.update(feature.encode(name, batch[name]))
        except RowError as error:
            row = first_row + error.row
            raise ShardsmithError(f"row {row}, field {name!r}: {error.problem}") from None
    try:
        return serialize(columns, max(counts.values(), default=0))
    except RowError as error:
        raise ShardsmithError(f"row {first_row + error.row}: {error.problem}") from None
