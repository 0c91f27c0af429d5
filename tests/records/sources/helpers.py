"""Generated datasets, and ways to look at what became of them."""

import io
import json
import zlib

import numpy as np
import PIL.Image

from shardsmith import records
from shardsmith.records.features.parsing import decode_record
from shardsmith.records.sources.dataset import discover
from shardsmith.records.sources.options import SourceOptions

HEIGHT, WIDTH = 10, 20


def encoded(pixels, format="PNG", **options):
    image = pixels if isinstance(pixels, PIL.Image.Image) else PIL.Image.fromarray(pixels)
    stream = io.BytesIO()
    image.save(stream, format, **options)
    return stream.getvalue()


def noise(seed, size=(HEIGHT, WIDTH)):
    generator = np.random.default_rng(zlib.crc32(str(seed).encode()))
    return generator.integers(0, 256, (*size, 3), np.uint8)


def photo(seed, size=(HEIGHT, WIDTH)):
    return encoded(noise(seed, size), "JPEG")


def stripes(*values, dtype=np.uint8):
    """A mask of ids, or of colours, with a band of columns for each value."""
    columns = np.array(values, dtype)[np.arange(WIDTH) * len(values) // WIDTH]
    return np.repeat(columns[np.newaxis], HEIGHT, axis=0)


def paletted(ids, palette):
    image = PIL.Image.fromarray(ids)
    image.putpalette([level for color in palette for level in color])
    return image


def make(root, files):
    """Writes `{path: content}`. A bare path gets a photo, or a mask if it is a PNG."""
    for path in files:
        content = files[path] if isinstance(files, dict) else None
        if content is None:
            content = stripes(0, 1) if path.endswith((".png", ".gif")) else photo(path)
        if isinstance(content, np.ndarray | PIL.Image.Image):
            content = encoded(content)
        elif isinstance(content, dict | list):
            content = json.dumps(content)
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def with_masks(root, masks, extension="png"):
    make(root, [f"images/{index}.jpg" for index in range(len(masks))])
    return make(root, {f"masks/{index}.{extension}": mask for index, mask in enumerate(masks)})


def find(root, **options):
    return discover(str(root), SourceOptions(**{"eval_fraction": 0, **options}))


def labels_of(source):
    return {e.id: (e.split, source.classes.names[e.label]) for e in source.examples}


def stored(output, manifest):
    """Every record of every split, by id, decoded as `read` does but without a new graph."""
    rows = (
        {key: value.numpy() for key, value in decode_record(record, listed.features).items()}
        | {"split": split}
        for split, listed in manifest.splits.items()
        for record in records.read(output, split=split, raw=True)
    )
    return {row["id"].decode(): row for row in rows}


def converted(root, **options):
    output = root.parent / f"{root.name}-records"
    manifest = records.convert(root, output, overwrite=True, **options)
    return manifest, stored(output, manifest)


def checksums(manifest):
    return {shard.path: shard.xxh128 for s in manifest.splits.values() for shard in s.shards}
