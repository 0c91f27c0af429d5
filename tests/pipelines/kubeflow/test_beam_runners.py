"""Both components write the same bytes however Beam spreads their work."""

import functools

import pytest
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability import local_job_service
from tfx import v1 as tfx

from shardsmith.components import ImageExampleGen, ImageTransform, Recipe
from shardsmith.components.example_gen import image_example_gen
from shardsmith.records.converting.sharding import Storing
from shardsmith.records.jobs import mapping


def shards_from(data, root, *beam_args):
    source = ImageExampleGen(data)
    transform = ImageTransform(
        source.outputs["examples"], source.outputs["schema"], Recipe(size=32, normalize="dataset")
    )
    metadata = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{root}/db.sqlite")
    pipeline = tfx.dsl.Pipeline(
        "runners",
        str(root),
        metadata,
        components=[source, transform],
        beam_pipeline_args=[*beam_args, "--sdk_container_image=unused"],
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*.tfrecord")}


@pytest.mark.slow
def test_retries_processes_and_a_job_service_change_nothing(streets, tmp_path, monkeypatch):
    monkeypatch.setattr(image_example_gen, "Storing", functools.partial(Storing, shard_bytes=8000))
    expected = shards_from(streets, tmp_path / "one")
    assert sum(name.startswith("ImageTransform") for name in expected) > 4

    def twice(*arguments, once=mapping._run):
        once(*arguments)
        once(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(mapping, "_run", twice)
        assert shards_from(streets, tmp_path / "retried") == expected

    processes = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]
    assert shards_from(streets, tmp_path / "several", *processes) == expected

    service = local_job_service.LocalJobServicer(str(tmp_path / "staging"))
    portable = [
        "--runner=PortableRunner",
        f"--job_endpoint=localhost:{service.start_grpc_server()}",
    ]
    try:
        found = shards_from(streets, tmp_path / "jobs", *portable, "--environment_type=LOOPBACK")
    finally:
        service.stop()
    assert found == expected
    assert service.GetJobs(beam_job_api_pb2.GetJobsRequest()).job_info
