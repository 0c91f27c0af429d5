"""Builds the Dockerfile, and runs what it compiles under Kubeflow's own DockerRunner.

Only `make test-cluster` runs this file. That runner can take a failed step for a success, so every
check looks at what the steps wrote.
"""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import kfp
import pytest
from kfp import local
from PIL import Image

from shardsmith.pipelines import generate_demo_data

from .outputs import findings, report_without_times, shards

REPOSITORY = Path(__file__).parents[3]
IMAGE = "localhost/shardsmith-test:latest"
OPTIONS = ["--size=32", "--steps=40", "--backbone=none", "--min=mean_iou=0.01"]


@pytest.fixture(scope="module")
def engine():
    """The name of an engine that answers. DockerRunner reaches podman through Docker's API."""
    chosen = os.environ.get("CONTAINER_ENGINE")
    for name in filter(shutil.which, [chosen] if chosen else ["docker", "podman"]):
        if subprocess.run([name, "info"], capture_output=True).returncode == 0:
            break
    else:
        pytest.fail(f"Install and start {chosen or 'Docker or podman'}.", pytrace=False)
    if Path(name).name != "podman":
        yield name
        return
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        socket = Path(folder, "podman.sock")
        service = subprocess.Popen([name, "system", "service", "--time=0", f"unix://{socket}"])
        try:
            while not socket.exists():
                assert service.poll() is None, "podman's service has ended"
                time.sleep(0.1)
            patch.setenv("DOCKER_HOST", f"unix://{socket}")
            yield name
        finally:
            service.terminate()
            service.wait()


def build(engine, image, context):
    flags = shlex.split(os.environ.get("BUILD_FLAGS", ""))
    subprocess.run([engine, "build", *flags, "--tag", image, context], check=True)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The pipeline root, which is the one folder that DockerRunner mounts."""
    folder = tmp_path_factory.mktemp("root")
    folder.chmod(0o777)
    generate_demo_data(folder / "data")
    return folder


@pytest.fixture(scope="module")
def container(engine, root):
    """Runs a container of the image with the given arguments, and returns its output."""
    build(engine, IMAGE, REPOSITORY)

    def run(*arguments, image=IMAGE):
        command = [engine, "run", "--rm", "--network=none", f"--volume={root}:{root}", image]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    yield run
    # So that the files of the image's user can be removed.
    run("sh", "-c", 'find "$0" -user "$(id -u)" -type d -exec chmod a+rwx {} +', root)


@pytest.fixture(scope="module")
def run_pipeline(container, root):
    """Runs the compiled file with the given run parameters. Returns the folder of its Report."""
    file = root / "pipeline.yaml"
    places = [f"--data={root}/data", f"--serving-dir={root}/serving", f"--output={file}"]
    container("compile", *OPTIONS, *places, f"--volume=root:{root}", f"--image={IMAGE}")
    # DockerRunner mounts the root by itself, and has no use for the second document's claim.
    spec, file = file.read_text().partition("\n---\n")[0], root / "spec.yaml"
    file.write_text(spec)
    runner = local.DockerRunner(network_mode="none")
    local.init(runner, pipeline_root=str(root), enable_caching=True)

    def run(**parameters):
        earlier = set(root.glob("*/Report"))
        kfp.components.load_component_from_file(str(file))(**parameters)
        (folder,) = set(root.glob("*/Report")) - earlier
        return folder

    return run


@pytest.fixture(scope="module")
def first(run_pipeline):
    return run_pipeline()


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def steps_that_ran(report):
    """According to the runner, which gives each a folder. The summary must say the same."""
    ran = {step.name for step in report.parent.iterdir()} - {
        "ImageExampleGen-Fingerprint",
        "Report",
    }
    assert ran == {name for name, step in summary_in(report)["steps"].items() if not step["cached"]}
    return ran


def test_the_image_runs_python_without_root_and_has_the_extras(container):
    code = (
        "import os, gcsfs, huggingface_hub, keras_hub, s3fs;"
        "print(os.getuid(), os.environ['LD_LIBRARY_PATH'])"
    )
    user, libraries = container("python", "-c", code).split()
    assert user != "0" and "/usr/local/nvidia/lib64" in libraries.split(":")


def test_a_run_gives_what_a_local_run_gives(first, container, root):
    container("run", *OPTIONS, f"--data={root}/data", f"--output={root}/local")
    summary, expected = summary_in(first), summary_in(root / "local")
    assert findings(summary) == findings(expected)
    assert summary["pushed"] and summary["skew"]["max_abs_diff"] == 0
    assert steps_that_ran(first) == set(expected["steps"])
    for key in ("examples", "transformed_examples"):
        assert shards(summary["artifacts"][key]) == shards(expected["artifacts"][key])
    pages = [report_without_times(folder / "report.html") for folder in (first, root / "local")]
    assert pages[0] == pages[1]
    photo = root / "data/images/val/val_000.jpg"
    assert "val_000" in container("predict", summary["model"], photo)


def test_unchanged_data_is_not_converted_again(first, run_pipeline, root):
    second = run_pipeline()
    assert steps_that_ran(second) == {"Judge", "Pusher"}
    assert summary_in(second)["artifacts"] == summary_in(first)["artifacts"]
    assert list((root / "serving").iterdir()) == [Path(summary_in(second)["model"])]


def test_changed_data_is_converted_and_a_worse_model_is_not_pushed(first, run_pipeline, root):
    Image.new("RGB", (8, 8)).save(root / "data/images/train/new.jpg")
    Image.new("L", (8, 8)).save(root / "data/masks/train/new.png")
    report = run_pipeline(steps=1)
    before, summary = summary_in(first), summary_in(report)
    assert steps_that_ran(report) == set(before["steps"])
    assert summary["splits"]["train"] == before["splits"]["train"] + 1
    assert summary["baseline_metrics"] == pytest.approx(before["metrics"])
    assert not summary["pushed"] and "more than --max-drop" in summary["reason"]
    assert list((root / "serving").iterdir()) == [Path(before["model"])]


def test_own_code_in_the_image_changes_the_fingerprint(engine, container, root, tmp_path):
    (tmp_path / "my_models.py").write_text("")
    (tmp_path / "Dockerfile").write_text(f"FROM {IMAGE}\nCOPY my_models.py /app/\n")
    own = IMAGE.replace("latest", "own")
    build(engine, own, tmp_path)

    def fingerprint(image):
        step = ["python", "-m", "shardsmith.pipelines.kubeflow.fingerprint", "--options={}"]
        files = [f"--input_base={root}/data", f"--fingerprint={root}/taken", "--started=/dev/null"]
        container(*step, *files, image=image)
        return (root / "taken").read_text()

    assert fingerprint(IMAGE) == fingerprint(IMAGE) != fingerprint(own)
