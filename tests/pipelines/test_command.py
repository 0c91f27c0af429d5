import re
import subprocess
import sys

import pytest
from PIL import Image

from shardsmith import records
from shardsmith.components import Recipe
from shardsmith.pipelines import Settings
from shardsmith.pipelines.pipeline import recipe_of

from ..components.running import write_pairs
from .command import ROOT, invoke, shardsmith


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", ROOT / "local_runner.py", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--ignore-id" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"tensorflow", "apache_beam", "tfx", "numpy"}


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda data: [file.unlink() for file in data.glob("*/*/*")], "data"),
        (lambda data: (data / "masks/train/3.png").unlink(), "3.jpg"),
        (lambda data: Image.new("L", (5, 5)).save(data / "masks/val/1.png"), "1.png"),
    ],
    ids=["empty", "unpaired", "other size"],
)
def test_a_bad_dataset_stops_the_run_with_one_message(tmp_path, monkeypatch, damage, named):
    monkeypatch.chdir(tmp_path)
    damage(write_pairs(tmp_path / "data"))
    done = invoke("run", "--data", "data", "--backbone", "none")
    assert done.exit_code == 1 and done.stderr.startswith("Error: ") and named in done.stderr
    assert "Traceback" not in done.stderr + done.stdout
    assert not (tmp_path / "out/summary.json").exists()


def test_a_missing_dataset_gives_one_message_and_none_of_the_libraries_noise(tmp_path):
    done = shardsmith("run", "--data", "data", cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.startswith("Error: ") and "data" in done.stderr
    assert "Traceback" not in done.stderr + done.stdout
    assert not (tmp_path / "out/summary.json").exists()


def test_a_config_file_gives_defaults_and_flags_win(tmp_path):
    config = tmp_path / "shared.toml"
    config.write_bytes(
        "\ufeffsteps=5\r\nignore-id = 7\r\nfit = 'pad'\r\n[convert]\r\nresize = [6, 8]\r\n".encode()
    )
    source, out = write_pairs(tmp_path / "data"), tmp_path / "out"
    done = invoke("convert", source, out, "--config", config, "--ignore-id", 2)
    assert "Wrote train 5, eval 2" in done.stdout
    assert records.open(out).ignore_id == 2
    row = next(iter(records.read(out, "eval")))
    assert row["image"].shape == (6, 8, 3) and not row["image"].numpy().all()


@pytest.mark.parametrize(
    ("arguments", "config", "message"),
    [
        ([], "setps = 5", "did you mean 'steps'"),
        ([], "steps = ", "is not UTF-8 TOML"),
        ([], "run = 'fast'", "there is no option 'run'"),
        ([], f"size = {'[' * 5000}{']' * 5000}", "nested far deeper"),
        ([], f"size{'.a' * 5000} = 1", "nested far deeper"),
        ([], "[min]\nf1 = 80", "--min cannot be 'f1=80'"),
        (["--min", "auc=0.5"], "", "--min auc=0.5 cannot be applied"),
        (["--region", "0,0,1"], "", "--region cannot be '0,0,1': a region is four"),
        ([], "region = [0.5, 0, 0.5, 1]", "each min below its max"),
        (["--augment-with", "flip,blur"], "", "--augment-with cannot be 'flip,blur'"),
        (
            ["--fine-tune-steps", 5, "--backbone=none"],
            "",
            "Error: --fine-tune-steps trains a backbone",
        ),
        (["--backbone", "b", "--trainer", "t.run_fn"], "", "--backbone has no effect beside"),
        (["--seed", 2**32], "", "--seed cannot be"),
        (["--beam-arg=--direct_num_workers=two"], "", "invalid int value: 'two'"),
        (["--dataset", "my.rows", "--stratify"], "", "--stratify has no effect beside"),
        (["--dataset", "exits.rows", "--backbone=none"], "", "SystemExit: 2"),
        (["--size", "big"], "", "--size cannot be"),
        (["--steps", 0], "", "--steps cannot be 0"),
        (["--normalize", "124,116,104/58,57,57"], "", "--normalize cannot be"),
        (["--output", "gs://bucket/out"], "", "needs a local folder"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_wrong_options_are_named(tmp_path, monkeypatch, arguments, config, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "exits.py").write_text("raise SystemExit(2)")
    (tmp_path / "config.toml").write_text(config)
    done = invoke("run", "--config", "config.toml", *arguments)
    assert done.exit_code != 0 and message in done.stderr


def test_sizes_and_statistics_as_typed():
    assert [Settings(size=size).size for size in (64, "64", "48 X 64")] == [
        (64, 64),
        (64, 64),
        (48, 64),
    ]
    assert Settings(normalize="0.1,0.2,0.3/1,1,1").normalize == ((0.1, 0.2, 0.3), (1, 1, 1))


def test_the_recipe_follows_the_settings():
    settings = Settings(
        region="0, 0.25, 1, 0.75", decode="scaled", pixel_fn="a.b", channels="first"
    )
    expected = Recipe(region=(0, 0.25, 1, 0.75), decode="scaled", pixel_fn="a.b", layout="CHW")
    assert recipe_of(settings) == expected


def test_escape_codes_in_names_do_not_reach_the_terminal(tmp_path):
    name = "a\x1b]0;title\x07\x9b2J"
    records.write([{"label": 0}], tmp_path / "records", features={"label": records.Label([name])})
    shown = invoke("inspect", tmp_path / "records").stdout
    refused = invoke("convert", tmp_path / name, tmp_path / "out").stderr
    for text in (shown, refused):
        assert r"a\x1b]0;title\x07\x9b2J" in text and "\x1b" not in text


def test_an_output_inside_the_dataset_is_refused_before_it_is_made(tmp_path):
    data = write_pairs(tmp_path / "data")
    (tmp_path / "link").symlink_to(data)
    done = invoke("run", "--data", tmp_path / "link", "--output", data / "out")
    assert "lies inside the dataset" in done.stderr and not (data / "out").exists()


def test_a_config_file_gives_resources_as_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.toml").write_text("[compile]\ncpu = {Trainer = 7}")
    assert invoke("compile", "--config", "config.toml").exit_code == 0
    assert (tmp_path / "pipeline.yaml").read_text().count("cpuLimit: 7") == 1


def test_the_pipeline_says_which_extra_it_needs():
    code = "import sys; sys.modules['tfx'] = None; from shardsmith.pipelines import create_pipeline"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "[tfx] extra" in done.stderr


def test_the_help_starts_with_what_a_newcomer_needs_and_has_every_option_once():
    text = invoke("run", "--help").stdout
    flags = re.findall(r"^  --([\w-]+)", text, re.MULTILINE)
    assert flags[:3] == ["data", "output", "minutes"] and len(flags) == len(set(flags)) > 55
    assert text.index("Training:") < text.index("--steps") < text.index("Preprocessing:")
