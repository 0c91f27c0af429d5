"""Examples and answers as plain mappings of NumPy values."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from ...records.errors import ShardsmithError
from ...records.features.pictures import is_image_file
from ...records.images.arrays import mask_array
from ...records.images.decoding import decode_image
from ...records.images.rendering import Rendering
from ...records.reading.discovery import Listing, ShardFile, find_records, list_shards
from ...records.reading.source import shard_chunks
from ...records.store import storage
from ...records.store.manifest import Manifest
from ..scoring import NOTHING
from ..serving.lineage import artifact_behind

# `id` as text, `image` as a file's bytes, and whatever else is known: the truth, or columns.
Fields = dict[str, Any]
# One example's row of each served output.
Answer = dict[str, Any]
# The key of the reason why an example's image could not be read. No column has such a name.
FAULT = "\0fault"

_DTYPES = {"bytes_list": object, "int64_list": np.int64, "float_list": np.float32}
_ID_KEYS = ("id", "image/filename", "file_name", "filename")


def example_of(record: bytes, default_id: str = "") -> Fields:
    """A serialized `tf.train.Example`, with each feature as a flat array.

    In other people's records, the image is the first feature that holds an image file.
    """
    features = tf.train.Example.FromString(record).features.feature
    example: Fields = {}
    for name in sorted(features):
        kind = features[name].WhichOneof("kind") or "int64_list"
        example[name] = np.array(getattr(features[name], kind).value[:], _DTYPES[kind])
    texts = {name: v[0] for name, v in example.items() if v.dtype == object and v.size}
    example["image"] = texts.get("image") or next(filter(is_image_file, texts.values()), b"")
    name = next((example[key][0] for key in _ID_KEYS if len(example.get(key, ()))), default_id)
    example["id"] = name.decode(errors="backslashreplace") if isinstance(name, bytes) else str(name)
    return example


def records_at(path: str) -> Listing | None:
    """The shards at `path`, or None if it is not itself records, ours or other people's.

    Raises:
        ShardsmithError: if it has our manifest, and that is damaged.
    """
    uri = storage.absolute(path)
    try:
        listing = find_records(uri)
    except ShardsmithError:
        Manifest.find(uri)
        return None
    # People convert into a folder inside their dataset, which does not make that records.
    return None if listing.root.startswith(f"{uri}/") else listing


def examples_in(shard: ShardFile) -> Iterator[Fields]:
    """Every record of a shard. One that has no id is named by its place."""
    for position, record in enumerate(chain.from_iterable(shard_chunks(shard))):
        try:
            yield example_of(record, f"{shard.uri}#{position}")
        except DecodeError:
            raise ShardsmithError(
                f"{shard.uri}, record {position} is no tf.train.Example. Give records of images."
            ) from None


def with_decoded_mask(example: Fields) -> Fields:
    """The example with its stored mask, if it has one, as ids `[H, W]`."""
    if not len(example.get("mask", ())):
        return example
    try:
        return example | {"mask": mask_array(example["mask"][0])}
    except ValueError:
        raise ShardsmithError("Its mask is no grey PNG of class ids.") from None


def in_own_frame(answer: Answer) -> Answer:
    """The answer with its `mask`, if it has one, at the image's size and `NOTHING` where unseen."""
    if "mask_png_bytes" not in answer:
        return answer
    ids = mask_array(np.asarray(answer["mask_png_bytes"], object).item())
    # Only what a crop or a region cut away holds an id that the model never gave.
    given = np.bincount(np.ravel(answer["mask"]), minlength=ids.max() + 1) > 0
    ids[~given[ids]] = NOTHING
    return answer | {"mask": ids}


def trained_on(model_uri: str) -> Iterator[Fields] | None:
    """The examples of the model's train split, or None if they cannot be found."""
    folder = artifact_behind(model_uri, "transform_graph", "examples")
    if folder is None or Manifest.find(folder) is None:
        return None
    return chain.from_iterable(map(examples_in, list_shards(folder, "train")))


def upright_images(
    examples: Iterable[Fields], rendering: Rendering, count: int
) -> list[np.ndarray]:
    """The pixels of the first `count` examples, as a model that has this `rendering` sees them."""
    return [decode_image(each["image"], rendering).numpy() for each in islice(examples, count)]
