"""Runs Shardsmith beside its peers on the same data, and prints medians and ratios."""

from __future__ import annotations

import argparse
import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .harness import Bench
from .quality import GOALS

# The work, the peer, our figure, the peer's figure, and their ratio.
Line = tuple[str, str, str, str, float]


def speed(work: str, peer: str, ours: float, theirs: float) -> Line:
    return work, peer, f"{ours:.1f} s", f"{theirs:.1f} s", theirs / ours


def rate(work: str, peer: str, ours: float, theirs: float) -> Line:
    return work, peer, f"{ours:,.0f}/s", f"{theirs:,.0f}/s", ours / theirs


def memory(work: str, peer: str, ours: float, theirs: float) -> Line:
    return f"Peak memory, {work}", peer, f"{ours:.2f} GB", f"{theirs:.2f} GB", ours / theirs


def score(work: str, ours: float, target: float) -> Line:
    return work, "the target", f"{ours:.3f}", f"{target}", ours / target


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
        f"{work} to transformed examples (the target is 7)",
        "converter and stock TFX",
        ours["seconds"],
        stock["seconds"],
    )
    for own, peer in [
        ("ImageExampleGen", "ImportExampleGen"),
        ("ImageStatistics", "StatisticsGen"),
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
        "`model_inputs` from uint8 (the target is 4)",
        "stock float32, gzipped",
        ours["images/s"],
        stock["images/s"],
    )
    sizes = (f"{ours['MB']:,.0f} MB", f"{stock['MB']:,.0f} MB", ours["MB"] / stock["MB"])
    yield "Stored size", "stock float32, uncompressed", *sizes
    bench.call("pipeline.ours", "tenth", "exact", "float32")
    ours, floats = bench.race(
        *(("pipeline.read_batches", name, 30) for name in ("ours-tenth", "float32-tenth"))
    )
    work = "`model_inputs` from uint8, a tenth of the data"
    yield rate(work, "our own float32", ours["images/s"], floats["images/s"])

    found, peer = bench.call("serving.latency"), "the bare network, one decode and one resize"
    figures = (
        f"{found['request']:.1f} ms",
        f"{found['network'] + found['decode']:.1f} ms",
        (found["network"] + found["decode"]) / found["request"],
    )
    yield f"One served request (the first: {found['first']:.1f} s)", peer, *figures


def large(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    count = round(200 * options.scale)
    bench.call("datasets.make_large_photos", count)
    ours, scaled = bench.race(("pipeline.ours", "large"), ("pipeline.ours", "large", "scaled"))
    work = 'ImageTransform on 12 megapixels, `decode="scaled"`'
    yield speed(work, '`"exact"`', scaled["ImageTransform"], ours["ImageTransform"])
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
    bench.call("datasets.make_video_frames", round(100_000 * options.scale))
    ours, bare = bench.race(("photos.list_frames", "ours"), ("photos.list_frames", "bare"))
    work = f"The same for {ours['files']:,.0f} video frames, named alike in each folder"
    yield speed(work, "`scandir` and `stat`", ours["seconds"], bare["seconds"])


def startup(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    bench.call("datasets.make_photos", options.photos, 33)
    ours, imports = bench.race(("startup.small_run",), ("startup.imports",))
    yield speed(
        "A whole run on 33 photos (the target is 0.5)",
        "its imports",
        ours["seconds"],
        imports["seconds"],
    )


def predicting(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    count = round(50_000 * options.scale)
    bench.call("datasets.make_photos", options.photos, count)
    bench.call("predicting.make_model")
    ours, loop, scored = bench.race(
        ("predicting.answer", "ours"), ("predicting.answer", "loop"), ("predicting.score",)
    )
    bench.call("predicting.check_same_content")
    work = f"`predict`, {count:,} photos"
    yield rate(work, "a batched `tf.data` loop", ours["images/s"], loop["images/s"])
    yield memory(work, "the ceiling", ours["GB"], 2)
    yield memory(f"`evaluate`, {count:,} photos", "the ceiling", scored["GB"], 2)


def reading(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    count, hashes = round(5000 * options.scale), round(1_000_000 * options.scale)
    bench.call("datasets.make_photos", options.photos, count)
    bench.call("reading.prepare")
    ours, loose = bench.race(("reading.shuffled", "ours"), ("reading.shuffled", "loose"))
    work = f"Shuffled reading of {count:,} photos as NumPy"
    yield rate(work, "Pillow on loose files", ours["images/s"], loose["images/s"])
    whole, tenth = bench.race(("reading.grouping", hashes), ("reading.grouping", hashes // 10))
    work = f"grouping {hashes:,} hashes"
    yield speed(
        f"The audit's {work} (linear is 0.10)", "a tenth", whole["seconds"], tenth["seconds"]
    )
    yield memory(work, "the ceiling", whole["GB"], 1)


def buckets(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    count = round(5000 * options.scale)
    bench.call("datasets.make_photos", options.photos, count)
    slow, near = bench.race(("buckets.convert", 30), ("buckets.convert", 0))
    work = f"`convert`, {count:,} photos from S3 to S3, 30 ms a request"
    yield speed(work, "no delay", slow["seconds"], near["seconds"])


def launcher(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    count = round(200_000 * options.scale)
    bench.call("launcher.make_files", count)
    (found,) = bench.race(("launcher.convert",))
    held, micros = found["bytes"] / count, 1e6 * found["listing seconds"] / count
    work = f"The launcher's memory for each of {count:,} files (listed in {micros:.0f} µs each)"
    yield work, "a kilobyte", f"{held:,.0f} B", "1,000 B", held / 1000


def reuse(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    """Once each, since a second run depends on the first."""
    count = round(2000 * options.scale)
    bench.call("reuse.make_photos", count)
    first = bench.call("reuse.run", options.backbone)
    bench.call("reuse.change_photos", count)
    second = bench.call("reuse.run", options.backbone)
    work = f"A run on {count:,} photos after a small change (the target is 3)"
    yield speed(work, "the first run", second["seconds"], first["seconds"])
    for step in ("ImageTransform", "Trainer", "SkewValidator", "Judge"):
        yield speed(f"{step} in that run", "the first run", second[step], first[step])
    yield memory("that run", "the first run", second["GB"], first["GB"])
    bench.call("reuse.run", options.backbone, False)
    gap = bench.call("reuse.compare_models")["gap"]
    yield "Its model's probabilities differ by", "`--no-cache`", f"{gap:.1g}", "0.0001", gap / 1e-4
    for command in ("audit", "evaluate"):
        found = bench.call("reuse.temporary_bytes", command)
        sizes = (f"{found[key] / 1e6:,.1f} MB" for key in ("temporary", "photos"))
        yield (
            f"`{command}`'s temporary folder",
            "the photos",
            *sizes,
            found["temporary"] / found["photos"],
        )


def exported(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    found = bench.call("reuse.features")
    work = "ResNet-18's features for ten batches of ten (the target is 0.91)"
    yield speed(work, "ONNX Runtime", 10 * found["ours"], 10 * found["onnx"])
    bench.call("reuse.make_photos", 60)
    bench.call("reuse.run", options.backbone)
    found = bench.call("exported.compare")
    for name, unit in itertools.product(("onnx", "litert"), ("MB", "ms")):
        ours, saved = found[f"{name} {unit}"], found[f"saved {unit}"]
        work = f"The {name} file's " + ("size" if unit == "MB" else "time for a photo")
        ratio = ours / saved if unit == "MB" else saved / ours
        yield work, "the SavedModel", f"{ours:.0f} {unit}", f"{saved:.0f} {unit}", ratio


def quality(bench: Bench, options: argparse.Namespace) -> Iterator[Line]:
    """Once each, since the score is seeded and the runs are long."""
    for name, goal in GOALS.items() if options.real_data else ():
        found = bench.call("quality.train", options.real_data, name, options.minutes)
        work, limit = f"{name} with no options", 10 + (options.minutes or 0)
        yield score(f"{work}, {goal.metric}", found["score"], goal.target)
        yield speed(f"{work}, the whole run", f"{limit:g} minutes", found["seconds"], 60 * limit)
        yield memory(work, "the ceiling", found["GB"], 3)
        if options.scale > 1:
            more = bench.call("quality.train", options.real_data, name, 5, round(options.scale))
            yield memory(f"{work}, more images in five minutes", "once", more["GB"], found["GB"])


def main() -> None:
    every = [pipeline, large, rows, photos, listing, startup, predicting, reading, buckets]
    every += [launcher, reuse, exported, quality]
    groups = {group.__name__: group for group in every}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--pairs", help="a dataset with masks; generated if left out")
    parser.add_argument("--photos", help="a dataset of photos; generated if left out")
    parser.add_argument(
        "--real-data",
        default=os.environ.get("SHARDSMITH_TEST_DATA"),
        help="a folder with photos/, camvid/ and bccd/; without it, quality is left out",
    )
    parser.add_argument(
        "--minutes", type=float, help="for each training in quality; allows fine-tuning"
    )
    parser.add_argument("--backbone", help="for reuse and exported, in place of the default one")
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
