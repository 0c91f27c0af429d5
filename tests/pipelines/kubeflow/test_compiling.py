"""The compiled file, and what is refused."""

import json
import shutil
import socket
import sys

import pytest
import yaml
from tfx import v1 as tfx

from shardsmith.components import DatasetExampleGen, ImageExampleGen, ImageTransform, Recipe
from shardsmith.pipelines import Settings, create_pipeline
from shardsmith.pipelines.kubeflow import compile_pipeline
from shardsmith.records.errors import ShardsmithError
from shardsmith.records.store import ownership

from . import user_code
from .launcher import Kubeflow, Vertex

REQUIRED = ["--data=gs://nowhere/streets", "--image=ours:1", "--pipeline-root=gs://nowhere/root"]
TARGETS = {"kubeflow": (Kubeflow, "pipeline.yaml"), "vertex": (Vertex, "pipeline.json")}
STEPS = {
    *("ImageExampleGen", "ImageStatistics", "ExampleValidator", "ImageTransform"),
    *("Trainer", "SkewValidator", "Judge", "Pusher"),
    *("ImageExampleGen-Fingerprint", "Report"),
}


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a host was looked up"))


@pytest.fixture
def compiled(compile_command, tmp_path):
    def load(*flags, target="kubeflow"):
        code, printed = compile_command(f"--target={target}", *flags)
        assert code == 0, printed
        launcher, name = TARGETS[target]
        return launcher(tmp_path / name, tmp_path)

    return load


def pipeline_of(*steps):
    return tfx.dsl.Pipeline("own", "gs://nowhere/root", components=steps, enable_cache=True)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("task", ["classification", "segmentation"])
def test_steps_parameters_and_caching(compiled, target, task):
    run = compiled(*REQUIRED, "--steps=7", f"--task={task}", target=target)
    tasks = run.spec.root.dag.tasks
    assert set(tasks) == STEPS
    assert {run.container(name).image for name in tasks} == {"ours:1"}
    assert run.root == "gs://nowhere/root"
    assert run.parameters == {"data": "gs://nowhere/streets", "steps": 7}
    declared = run.spec.root.input_definitions.parameters
    assert declared["steps"].default_value.number_value == 7
    assert "NUMBER_INTEGER" in str(declared["steps"]) and "STRING" in str(declared["data"])
    uncached = {name for name in tasks if not tasks[name].caching_options.enable_cache}
    assert uncached == {"ImageExampleGen-Fingerprint", "Pusher", "Report"}
    origin = tasks["ImageExampleGen"].inputs.parameters["input_fingerprint"].task_output_parameter
    assert origin.producer_task == "ImageExampleGen-Fingerprint"
    assert all(tasks[name].inputs.artifacts for name in STEPS - uncached - {"ImageExampleGen"})
    assert {tasks[name].component_ref.name for name in tasks} == set(run.spec.components)
    assert set(run.spec.components) == {f"comp-{name}" for name in STEPS}
    shown = run.component("Report").output_definitions.artifacts
    types = {key: shown[key].artifact_type.schema_title for key in shown}
    assert types == {"report": "system.HTML", "summary": "system.Metrics"}


def test_no_options_compile_the_demo_the_same_each_time(compiled, tmp_path):
    assert compiled().parameters["data"].endswith("demo_data")
    first = (tmp_path / "pipeline.yaml").read_bytes()
    compiled()
    assert (tmp_path / "pipeline.yaml").read_bytes() == first


def test_a_dataset_function_is_never_cached(compiled):
    run = compiled("--dataset=tests.pipelines.kubeflow.user_code.pictures", "--store=none")
    assert run.parameters == {"steps": 0}
    assert not run.spec.root.dag.tasks["DatasetExampleGen"].caching_options.enable_cache


def test_text_stays_text(compiled):
    data = "/data/é 'a' \"b\": #c\n---\n$(d) span-{SPAN}"
    run = compiled("--data", data, "--masks=m/{split}")
    assert run.parameters["data"] == data
    options = run.spec.root.dag.tasks["ImageExampleGen"].inputs.parameters["options"]
    assert json.loads(options.runtime_value.constant.string_value) == {"masks": "m/{split}"}


@pytest.mark.parametrize(
    ("target", "gpu"), [("kubeflow", "nvidia.com/gpu"), ("vertex", "NVIDIA_TESLA_T4")]
)
def test_resources(compiled, target, gpu):
    flags = ["--cpu=Trainer=8", "--cpu=500m", "--memory=ImageExampleGen=2Gi", "--gpus=2"]
    run = compiled(*REQUIRED, *flags, target=target)
    trainer, source = (run.container(name).resources for name in ("Trainer", "ImageExampleGen"))
    assert (trainer.cpu_limit, trainer.memory_limit) == (8, 0)
    assert (trainer.accelerator.type, trainer.accelerator.count) == (gpu, 2)
    assert (source.cpu_limit, source.resource_cpu_limit) == (0.5, "500m")
    assert (source.memory_limit, source.resource_memory_limit) == (2.147483648, "2Gi")
    assert not source.HasField("accelerator")
    assert run.container("ImageExampleGen-Fingerprint").resources == source
    assert run.container("Report").resources.cpu_limit == 0.5


def test_options_from_a_file(compiled, tmp_path):
    text = 'cluster = "tcp://127.0.0.1:1"\n'  # for the other commands
    text += '[compile]\ncpu = 3\ngpus = ["Judge=1"]\ngpu_type = "amd.com/gpu"\n'
    (tmp_path / "my.toml").write_text(text)
    resources = compiled("--config=my.toml").container("Judge").resources
    assert (resources.cpu_limit, resources.accelerator.resource_type) == (3, "amd.com/gpu")


def test_volume(compiled, tmp_path):
    compiled("--data=/data/streets", "--volume=datasets:/data")
    _, platform = yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text())
    executors = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    steps = {label.removesuffix("_executor") for label in executors}
    assert steps == {"ImageExampleGen-Fingerprint", "ImageExampleGen", "Pusher"}
    # Servers before 2.5 refuse any newer field.
    mount = {"constant": "datasets", "mountPath": "/data"}
    assert executors["ImageExampleGen_executor"] == {"pvcMount": [mount]}


def test_a_backbone_on_the_volume_is_mounted_in_the_trainer(compiled, compile_command, tmp_path):
    run = compiled("--data=/data/streets", "--volume=datasets:/data", "--backbone=/data/resnet")
    assert not run.spec.root.dag.tasks["Trainer"].caching_options.enable_cache
    _, platform = yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text())
    assert "Trainer_executor" in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    code, printed = compile_command("--volume=datasets:/data", "--backbone=/elsewhere/resnet")
    assert code == 1 and "Cannot use --backbone" in printed


def test_the_judge_always_looks_for_the_baseline(compiled, tmp_path):
    run = compiled("--data=/data/streets", "--volume=datasets:/data", "--serving-dir=/data/models")
    assert not run.spec.root.dag.tasks["Judge"].caching_options.enable_cache
    _, platform = yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text())
    assert "Judge_executor" in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]


@pytest.mark.parametrize(
    "flags",
    [
        ["--serving-dir=/models"],
        ["--serving-dir=models"],
        ["--serving-dir=file:///models"],
        ["--serving-dir=/database", "--volume=datasets:/data"],
        ["--serving-dir=/data/../models", "--volume=datasets:/data"],
        ["--serving-dir=/models", "--target=vertex"],
    ],
)
def test_a_serving_dir_that_dies_with_the_pod_is_refused(compile_command, tmp_path, flags):
    code, printed = compile_command(*REQUIRED, *flags)
    assert code == 1 and "lies inside the container" in printed and not list(tmp_path.iterdir())


def test_only_our_own_file_is_replaced(compile_command, tmp_path):
    file = tmp_path / "pipeline.yaml"
    compile_command(*REQUIRED)
    shutil.rmtree(tmp_path / ownership.RECEIPTS)  # as an earlier release left it
    assert compile_command(*REQUIRED, "--no-cache")[0] == 0
    assert "enableCache: true" not in file.read_text()
    file.write_text("mine")
    code, printed = compile_command(*REQUIRED)
    assert code == 1 and "another --output" in printed and file.read_text() == "mine"


def test_a_remote_runner_is_passed_on_for_vertex(compiled):
    beam = ["--runner=DataflowRunner", "--sdk_container_image=workers:1"]
    run = compiled(*REQUIRED, *(f"--beam-arg={arg}" for arg in beam), target="vertex")
    for step in ("ImageExampleGen", "ImageTransform"):
        assert set(beam) < set(run.container(step).args)
        assert "--runner=FnApiRunner" not in run.container(step).args


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--cpu=Traner=2"], "the steps are ImageExampleGen"),
        (["--cpu=0"], "such as 4 or 500m"),
        (["--memory=8"], "8G or 512Mi"),
        (["--gpus=half"], "whole number"),
        (["--volume=datasets"], "CLAIM:/PATH"),
        (["--image=my image"], "no image name"),
        (["--output=job.json"], "--target vertex"),
        (["--target=vertex"], "--pipeline-root"),
        (["--pipeline-root=/data/root"], "starting with minio://, s3:// or gs://"),
        (["--pipeline-root=file:///data/root"], "would refuse --pipeline-root"),
        (["--pipeline-root=s3:///root"], "would refuse --pipeline-root"),
        (["--target=vertex", "--pipeline-root=s3://b/root"], "starting with gs://"),
        (["--target=vertex", "--volume=a:/b"], "mounts no volumes"),
        (["--target=vertex", "--host=http://127.0.0.1:1"], "--host needs"),
        (["--data=minio://bucket/data"], "s3://"),
        (["--data=/data/{{$}}"], "placeholder"),
        (["--beam-arg=--job_name={{workflow.name}}"], "placeholder"),
        (["--beam-arg=--runner=FlinkRunner"], "shardsmith convert"),
        (["--beam-arg=--runner=DaskRunner"], "a Dask cluster's workers"),
        (["--beam-arg=--direct_num_workers=many"], "invalid int value: 'many'"),
        (["--task=detection", "--min=accuracy=0.9"], "detection is scored by map, ap50"),
        (["--min=auc=0.9"], "the metrics are accuracy"),
        (["--model=absent.build"], "Cannot import"),
        (["--data=/data/streets", "--spans=2"], "--spans needs a path with {SPAN}"),
        (["--steps=0"], "--steps cannot be 0"),
    ],
)
def test_bad_options(compile_command, tmp_path, flags, complaint):
    code, printed = compile_command(*flags)
    assert code == 1 and complaint in printed and "Traceback" not in printed
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("option", ["model", "trainer", "preprocessing_fn", "dataset"])
def test_a_function_of_the_running_script_is_refused(option, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "mine", user_code.pictures, raising=False)
    options = {"data": None if option == "dataset" else "/data", option: "__main__.mine"}
    pipeline = create_pipeline(Settings(**options), pipeline_root="", run_parameters=True)
    with pytest.raises(ShardsmithError, match=r"__main__\.mine, which a container cannot import"):
        compile_pipeline(pipeline, tmp_path / "p.yaml", image="ours:1")
    assert not list(tmp_path.iterdir())


def test_a_lambda_is_refused():
    with pytest.raises(ShardsmithError, match="cannot be imported by name"):
        DatasetExampleGen(lambda: [])


def test_a_pipeline_of_ones_own(tmp_path):
    source = ImageExampleGen(tfx.dsl.experimental.RuntimeParameter("photos", str, "/photos"))
    statistics = tfx.components.StatisticsGen(source.outputs["examples"])
    compile_pipeline(pipeline_of(source, statistics), tmp_path / "p.yaml", image="ours:1")
    assert Kubeflow(tmp_path / "p.yaml", tmp_path).parameters == {"photos": "/photos"}


def test_steps_that_differ_only_in_their_outputs_have_different_containers(tmp_path):
    source = ImageExampleGen("/data")
    inputs = {key: source.outputs[key] for key in ("examples", "schema")}
    transforms = [
        ImageTransform(**inputs, recipe=Recipe(), store=store).with_id(store)
        for store in ("uint8", "none")
    ]
    compile_pipeline(pipeline_of(source, *transforms), tmp_path / "p.yaml", image="ours:1")
    run = Kubeflow(tmp_path / "p.yaml", tmp_path)
    assert run.container("uint8") != run.container("none")
    assert "Report" not in run.spec.root.dag.tasks


def test_a_pipeline_that_lacks_a_step_of_the_report_gets_none(tmp_path):
    pipeline = create_pipeline(Settings(data="/data"), pipeline_root="s3://b/root")
    (pusher,) = (step for step in pipeline.components if step.id == "Pusher")
    pusher.with_id("Publisher")
    compile_pipeline(pipeline, tmp_path / "p.yaml", image="ours:1")
    run = Kubeflow(tmp_path / "p.yaml", tmp_path)
    assert set(run.spec.root.dag.tasks) == STEPS - {"Pusher", "Report"} | {"Publisher"}
    assert "--root=s3://b/root" in run.container("ImageExampleGen-Fingerprint").args


def test_a_pipeline_without_a_cache_gets_no_fingerprint(tmp_path):
    pipeline = tfx.dsl.Pipeline("own", "s3://b/root?region=eu", components=[ImageExampleGen("/a")])
    compile_pipeline(pipeline, tmp_path / "p.yaml", image="ours:1")
    tasks = Kubeflow(tmp_path / "p.yaml", tmp_path).spec.root.dag.tasks
    assert list(tasks) == ["ImageExampleGen"]
    assert not tasks["ImageExampleGen"].caching_options.enable_cache


def test_what_kubeflow_cannot_run_is_refused(tmp_path):
    chooser, source = user_code.Chooser(), ImageExampleGen("/data")
    trainer = tfx.components.Trainer(
        examples=source.outputs["examples"], module_file=user_code.__file__
    )
    resolver = tfx.dsl.Resolver(tfx.dsl.experimental.LatestArtifactStrategy).with_id("Baseline")
    dynamic = ImageExampleGen(chooser.outputs["folder"].future()[0].value)
    for pipeline, complaint in [
        (pipeline_of(resolver), "Baseline is a Resolver"),
        (pipeline_of(ImageExampleGen("/data").with_id("my_source")), "with_id"),
        (pipeline_of(source, trainer), "module_file"),
        (pipeline_of(chooser, dynamic), "another step's output"),
    ]:
        with pytest.raises(ShardsmithError, match=complaint):
            compile_pipeline(pipeline, tmp_path / "p.yaml", image="ours:1")
