"""Runs Shardsmith beside its peers on the same data, and prints medians and ratios."""

from __future__ import annotations

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .harness import Bench

# The work, the peer, our figure, the peer's figure, and their ratio.
Line = tuple[str, str, str, str, float]


def speed(work: str, peer: str, ours: float, theirs: float) -> Line:
    return work, peer, f"{ours:.1f} s", f"{theirs:.1f} s", theirs / ours


def rate(work: str, peer: str, ours: float, theirs: float) -> Line:
    return work, peer, f"{ours:,.0f}/s", f"{theirs:,.0f}/s", ours / theirs


def memory(work: str, peer: str, ours: float, theirs: float) -> Line:
    return f"Peak memory, {work}", peer, f"{ours:.2f} GB", f"{theirs:.2f} GB", ours / theirs


def pipeline(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    count = round(4800 * options.scale)
    bench.call("datasets.make_pairs", options.pairs, count)
    ours, tenth, stock, bare = bench.race(
        ("pipeline.ours", "pairs"),
        ("pipeline.ours", "tenth"),
        ("pipeline.stock",),
        ("pipeline.only_decode",),
    )
    bench.call("pipeline.check_same_content")
    work = f"{count:,} pairs"
    yield speed(
        f"{work} to transformed examples",
        "converter and stock TFX",
        ours["seconds"],
        stock["seconds"],
    )
    for own, peer in [
        ("ImageExampleGen", "ImportExampleGen"),
        ("StatisticsGen",) * 2,
        ("ImageTransform", "Transform"),
    ]:
        yield speed(f"{own} in that run", f"stock {peer}", ours[own], stock[peer])
    yield speed(
        "ImageTransform alone",
        "tf.data decoding and resizing",
        ours["ImageTransform"],
        bare["seconds"],
    )
    yield speed(
        f"{work} (linear is 0.10)", "a tenth of the data", ours["seconds"], tenth["seconds"]
    )
    yield memory(work, "a tenth of the data", ours["GB"], tenth["GB"])
    yield memory(work, "stock TFX", ours["GB"], stock["GB"])

    ours, stock = bench.race(
        ("pipeline.read_batches", "ours-pairs"), ("pipeline.read_batches", "stock")
    )
    yield rate(
        "`model_inputs` from uint8", "stock float32, gzipped", ours["images/s"], stock["images/s"]
    )
    sizes = (f"{ours['MB']:,.0f} MB", f"{stock['MB']:,.0f} MB", ours["MB"] / stock["MB"])
    yield "Stored size", "stock float32, uncompressed", *sizes

    found = bench.call("serving.latency")
    figures = (
        f"{found['request']:.1f} ms",
        f"{found['network']:.1f} ms",
        found["network"] / found["request"],
    )
    yield f"One served request (the first: {found['first']:.1f} s)", "the bare network", *figures


def large(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    count = round(200 * options.scale)
    bench.call("datasets.make_large_photos", count)
    (ours,) = bench.race(("pipeline.ours", "large"))
    yield memory(f"{count} photos of 12 megapixels", "the ceiling", ours["GB"], 2.5)


def rows(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    count = round(1_000_000 * options.scale)
    loop_count = count // 10  # its rate is steady, and all the rows would take minutes
    ours, loop, save, drain = bench.race(
        *(
            ("rows.write", name, loop_count if name == "loop" else count)
            for name in ("ours", "loop", "save", "drain")
        )
    )
    read, by_hand = bench.race(("rows.read", "ours"), ("rows.read", "by hand"))
    bench.call("rows.check_same_content", count, loop_count)
    for name, peer in [
        ("a loop of Examples", loop),
        ("`Dataset.save`", save),
        ("only draining it", drain),
    ]:
        yield rate(f"`records.write`, {count:,} rows", name, ours["rows/s"], peer["rows/s"])
    yield rate(
        "`records.read`, batched", "hand-tuned `parse_example`", read["rows/s"], by_hand["rows/s"]
    )


def photos(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    count = round(20_000 * options.scale)
    bench.call("datasets.make_photos", options.photos, count)
    raced = bench.race(*(("photos.write", name) for name in ("headers", "decode", "tfds", "copy")))
    headers, decode, tfds, copy = (figures["seconds"] for figures in raced)
    bench.call("photos.check_same_content")
    work = f"`convert`, {count:,} photos"
    yield speed(f"{work}, headers checked", "a TFDS builder", headers, tfds)
    yield speed(f"{work}, headers checked", "an unchecked copy", headers, copy)
    yield speed(f"{work}, all decoded", "a TFDS builder", decode, tfds)


def listing(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    bench.call("datasets.make_many_files", round(200_000 * options.scale))
    ours, bare = bench.race(("photos.list_files", "ours"), ("photos.list_files", "bare"))
    assert ours["files"] == bare["files"]
    work = f"Listing, splitting and fingerprinting {ours['files']:,.0f} files"
    yield speed(work, "`scandir` and `stat`", ours["seconds"], bare["seconds"])


def main() -> None:
    groups = {group.__name__: group for group in (pipeline, large, rows, photos, listing)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--pairs", help="a dataset with masks; generated if left out")
    parser.add_argument("--photos", help="a dataset of photos; generated if left out")
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every dataset's size")
    options = parser.parse_args()
    print(f"Medians of {options.repeats} on {len(os.sched_getaffinity(0))} cores.")
    print("For times and rates a higher ratio is better; for memory and size, a lower one.\n")
    print("| Work | Beside | Shardsmith | Peer | Ratio |\n|---|---|--:|--:|--:|")
    for name in options.only:
        with tempfile.TemporaryDirectory(prefix="shardsmith-bench-") as work:
            for *cells, ratio in groups[name](Bench(Path(work), options.repeats), options):
                print("|", " | ".join(cells), f"| {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
