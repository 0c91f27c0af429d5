import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import flytekit.types.directory
import flytekit.types.file
import numpy as np
import pytest
import tensorflow as tf
from flyteidl.core.literals_pb2 import LiteralMap
from flytekit import FlyteContextManager, HashMethod, task, workflow
from flytekit.core import local_cache
from flytekit.core.data_persistence import FileAccessProvider
from flytekit.core.type_engine import TypeEngine, TypeTransformerFailedError
from flytekit.models.types import LiteralType

from shardsmith import records
from shardsmith.records.flyte import TFRecordDatasetConfig, TFRecordFile, TFRecordsDirectory
from shardsmith.records.store import storage

from .flyte_tasks import Prepared
from .helpers import bits, example, numbers, write_plain

GZIP = TFRecordDatasetConfig(compression_type="GZIP", buffer_size=1024, name="input")
calls = []


@pytest.fixture(autouse=True)
def ctx(tmp_path, monkeypatch):
    calls.clear()
    monkeypatch.setattr(local_cache, "CACHE_LOCATION", str(tmp_path / "cache"))
    monkeypatch.setattr(local_cache.LocalTaskCache, "_initialized", False)
    access = FileAccessProvider(tmp_path / "sandbox", str(tmp_path / "raw"))
    builder = FlyteContextManager.current_context().with_file_access(access)
    with FlyteContextManager.with_context(builder) as context:
        yield context


def values(dataset):
    spec = {"n": tf.io.FixedLenFeature([], tf.int64)}
    return [
        n for b in dataset.batch(9999) for n in tf.io.parse_example(b, spec)["n"].numpy().tolist()
    ]


def to_literal(ctx, value, kind):
    return TypeEngine.to_literal(ctx, value, kind, TypeEngine.to_literal_type(kind))


def make(form, folder):
    examples = [example(n=n) for n in range(12)]
    if form == "ours":
        records.write(numbers(12), f"{folder}/ours", num_shards=3, overwrite=True)
        return f"{folder}/ours"
    return {
        "one": examples[0],
        "list": examples,
        "generator": iter(examples),
        "parsed": tf.data.Dataset.from_tensor_slices(numbers(12)),
        "serialized": tf.data.Dataset.from_tensor_slices([e.SerializeToString() for e in examples]),
        "file": write_plain(Path(folder, "plain"), examples, "ZLIB"),
    }[form]


@pytest.mark.parametrize(
    "kind",
    [TFRecordFile, TFRecordsDirectory, Annotated[TFRecordFile, GZIP]],
    ids=["file", "folder", "gzip"],
)
def test_every_kind_of_value_arrives_in_order(tmp_path, kind):
    @task
    def produce(form: str) -> kind:
        return make(form, tmp_path)

    @task
    def forward(data: kind) -> kind:
        return data

    @task
    def consume(data: kind) -> list[int]:
        return values(data)

    @workflow
    def flow(form: str) -> list[int]:
        return consume(data=forward(data=produce(form=form)))

    assert flow(form="one") == [0]
    for form in ("list", "generator", "parsed", "serialized", "file", "ours"):
        assert flow(form=form) == list(range(12))


def structured():
    return tf.data.Dataset.from_tensor_slices(
        ({"x": np.float64([[0.1], [np.nan]]), "r": tf.ragged.constant([[1], []])}, [True, False])
    )


Hashed = Annotated[tf.data.Dataset, HashMethod(lambda data: str(len(data))), GZIP]


@task
def produce_uncached() -> Hashed:
    return structured()


@task(cache=True, cache_version="1")
def forward_cached(data: Hashed) -> tf.data.Dataset:
    calls.append("forward")
    return data


@task(cache=True, cache_version="1")
def count_raw(data: Annotated[tf.data.TFRecordDataset, GZIP]) -> int:
    calls.append("count")
    return len([tf.train.Example.FromString(record) for record in data.as_numpy_iterator()])


@workflow
def cached_flow() -> tuple[tf.data.Dataset, int]:
    data = forward_cached(data=produce_uncached())
    return data, count_raw(data=data)


def test_a_parsed_dataset_keeps_its_types_through_the_cache():
    for _ in range(2):
        data, count = cached_flow()
        assert data.element_spec == structured().element_spec
        assert (list(map(bits, data)), count) == (list(map(bits, structured())), 2)
    assert calls == ["forward", "count"]


def test_values_from_flytekit_and_from_outside_a_workflow(tmp_path):
    @task
    def theirs() -> flytekit.types.file.TFRecordFile:
        return example(n=4)

    @task
    def consume(data: TFRecordFile | None) -> list[int]:
        return values(data)

    @workflow
    def flow() -> list[int]:
        return consume(data=theirs())

    file = write_plain(tmp_path / "plain", [example(n=5)])
    assert flow() == [4]
    assert consume(data=[example(n=1), example(n=2)]) == [1, 2]
    assert consume(data=flytekit.FlyteFile(str(file))) == [5]


def test_compression_applies_on_writing(ctx):
    blob = to_literal(ctx, example(n=1), Annotated[TFRecordsDirectory, GZIP]).scalar.blob
    assert blob.metadata.type.format == "TensorFlowRecord"
    assert values(tf.data.TFRecordDataset(glob.glob(f"{blob.uri}/Split-*/*"), "GZIP")) == [1]


@pytest.mark.parametrize("kind", [TFRecordFile, TFRecordsDirectory])
@pytest.mark.parametrize("splits", [["train"], ["train", "eval"]])
def test_a_received_value_is_written_to_the_split_asked_for(ctx, out, kind, splits):
    for start, split in enumerate(splits):
        records.write(numbers(1, start), out, split=split)
    literal = to_literal(ctx, out, TFRecordsDirectory)
    received = TypeEngine.to_python_value(ctx, literal, TFRecordsDirectory)
    named = Annotated[kind, TFRecordDatasetConfig(split="eval")]
    again = TypeEngine.to_python_value(ctx, to_literal(ctx, received, named), named)
    assert values(again) == list(range(len(splits)))


def test_a_missing_shard_raises_flytes_error(ctx, out):
    records.write(numbers(2), out, num_shards=2)
    (out / "Split-train/data-00001-of-00002.tfrecord").unlink()
    with pytest.raises(TypeTransformerFailedError, match="is missing"):
        to_literal(ctx, out, TFRecordsDirectory)


def test_splits(ctx, out):
    records.write(numbers(2), out)
    records.write(numbers(1, 2), out, split="eval")
    literal = to_literal(ctx, TFRecordsDirectory(out), TFRecordsDirectory)
    assert values(TypeEngine.to_python_value(ctx, literal, TFRecordsDirectory)) == [0, 1, 2]
    kind = Annotated[tf.data.Dataset, TFRecordDatasetConfig(split="eval")]
    assert list(TypeEngine.to_python_value(ctx, literal, kind)) == [{"n": 2}]
    with pytest.raises(TypeTransformerFailedError, match="several splits"):
        TypeEngine.to_python_value(ctx, literal, tf.data.Dataset)


def test_flytekits_own_files_are_read_in_order(ctx):
    examples = [example(n=n) for n in range(12)]
    for value, theirs, ours, expected in [
        (examples, flytekit.types.directory.TFRecordsDirectory, TFRecordsDirectory, range(12)),
        (examples[3], flytekit.types.file.TFRecordFile, TFRecordFile, [3]),
    ]:
        literal = TypeEngine.get_transformer(theirs).to_literal(ctx, value, theirs, None)
        assert values(TypeEngine.to_python_value(ctx, literal, Annotated[ours, GZIP])) == [
            *expected
        ]


@pytest.mark.parametrize(
    "kind", [TFRecordFile, TFRecordsDirectory, tf.data.Dataset, tf.data.TFRecordDataset]
)
def test_literal_types_map_back_and_bad_values_raise_flytes_error(ctx, kind):
    sent = TypeEngine.to_literal_type(kind).to_flyte_idl()
    assert TypeEngine.guess_python_type(LiteralType.from_flyte_idl(sent)) is kind
    for value, cause in [
        (42, "int"),
        (tf.data.Dataset.range(2).repeat(), "infinite"),
        ("no/such/folder", "does not exist"),
    ]:
        with pytest.raises(TypeTransformerFailedError, match=cause):
            to_literal(ctx, value, kind)
    with pytest.raises(TypeTransformerFailedError, match="no blob"):
        TypeEngine.to_python_value(ctx, to_literal(ctx, 1, int), kind)


@task
def many(count: int) -> TFRecordsDirectory:
    return (example(n=n) for n in range(count))


@task
def in_order(data: TFRecordsDirectory, count: int) -> bool:
    return values(data) == list(range(count))


@workflow
def many_flow(count: int) -> bool:
    return in_order(data=many(count=count), count=count)


def test_many_examples_make_few_shards(tmp_path):
    assert many_flow(count=100_000)
    assert len(list((tmp_path / "raw").rglob("*.tfrecord"))) == 4


def execute(name, inputs, bucket, home):
    """Runs a task as its container would, with no files of another and only Flyte's own keys."""
    environment = {k: v for k, v in os.environ.items() if "ACCESS_KEY" not in k} | {
        "FLYTE_AWS_ENDPOINT": os.environ["AWS_ENDPOINT_URL"],
        "FLYTE_AWS_ACCESS_KEY_ID": os.environ["AWS_ACCESS_KEY_ID"],
        "FLYTE_AWS_SECRET_ACCESS_KEY": os.environ["AWS_SECRET_ACCESS_KEY"],
        **{f"FLYTE_INTERNAL_EXECUTION_{part}": "test" for part in ("PROJECT", "DOMAIN", "ID")},
        **dict.fromkeys(["HOME", "TMPDIR"], str(home)),
    }
    command = [Path(sys.executable).with_name("pyflyte-execute"), f"--inputs={inputs}"]
    command += [f"--output-prefix={bucket}/{name}", f"--raw-output-data-prefix={bucket}/raw"]
    command += ["--resolver=flytekit.core.python_auto_container.default_task_resolver", "--"]
    command += ["task-module", "flyte_tasks", "task-name", name]
    home.mkdir()
    shutil.copy(Path(__file__).with_name("flyte_tasks.py"), home)
    done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
    shutil.rmtree(home)
    # It exits with 0 after a failure too.
    assert storage.list_files(f"{bucket}/{name}") == ["outputs.pb"], done.stdout + done.stderr
    return f"{bucket}/{name}/outputs.pb"


def test_tasks_under_pyflyte_execute_share_only_a_bucket(ctx, s3_bucket, tmp_path):
    records.write(numbers(2, 6), f"{s3_bucket}/existing")
    existing = to_literal(ctx, f"{s3_bucket}/existing", str).to_flyte_idl()
    given = LiteralMap(literals={"existing": existing}).SerializeToString()
    storage.write_bytes(f"{s3_bucket}/inputs.pb", given)

    produced = execute("produce", f"{s3_bucket}/inputs.pb", s3_bucket, tmp_path / "first")
    consumed = execute("consume", produced, s3_bucket, tmp_path / "second")
    found = LiteralMap.FromString(storage.read_bytes(consumed)).literals["o0"].collection.literals
    assert [each.scalar.primitive.integer for each in found] == list(range(12))


@pytest.mark.slow
@pytest.mark.parametrize("first", ["flytekit", "tensorflow", "shardsmith.records.flyte"])
def test_import_order_changes_nothing(first):
    code = f"""
import sys, {first}
from shardsmith.records.flyte import TFRecordFile
from flytekit.core.type_engine import TypeEngine
literal_type = TypeEngine.to_literal_type(TFRecordFile)
assert literal_type.blob.format == "TensorFlowRecord"
assert TypeEngine.guess_python_type(literal_type) is TFRecordFile
assert "tfx" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_the_example_workflow_learns_generated_images(tmp_path):
    rng = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green"]):
        for index in range(30):
            pixels = rng.integers(100, size=(20, 24, 3), dtype=np.uint8)
            pixels[..., channel] += 150
            storage.write_bytes(
                tmp_path / f"in/{name}/{index}.png", tf.io.encode_png(pixels).numpy()
            )
    script = Path(__file__).parents[2] / "examples/flyte_images.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path / "in"], text=True)
    assert "Accuracy: 1.00" in printed


def test_one_field_of_a_dataclass_can_be_a_tasks_input(tmp_path):
    @task
    def prepare() -> Prepared:
        return Prepared(TFRecordsDirectory(make("ours", tmp_path / "own")), [])

    @task
    def consume(field: TFRecordsDirectory) -> list[int]:
        shutil.rmtree(tmp_path / "own")
        return values(field)

    @workflow
    def flow() -> list[int]:
        return consume(field=prepare().folder)

    assert flow() == list(range(12))


def test_a_failed_request_does_not_turn_a_folder_into_a_file(ctx, monkeypatch):
    uri, kind = "memory://flyte/busy", TFRecordsDirectory
    records.write([{"x": 1}], uri, overwrite=True)
    store = type(ctx.file_access.get_filesystem_for_path(uri))
    info, failures = store.info, [TimeoutError("busy")]

    def busy_once(self, path, **options):
        if failures:
            raise failures.pop()
        return info(self, path, **options)

    monkeypatch.setattr(store, "info", busy_once)
    with pytest.raises(TimeoutError):
        kind._deserialize({"path": uri})
    assert len(records.open(kind._deserialize({"path": uri}).path)) == 1
