"""The components behind stock TFX's Resolver, and beside its InfraValidator."""

import json
from pathlib import Path

import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
from tfx import v1 as tfx
from tfx.components.infra_validator import request_builder
from tfx.types import standard_artifacts

from shardsmith.components import (
    ImageExampleGen,
    ImageStatistics,
    ImageTransform,
    Judge,
    Recipe,
    SkewValidator,
    export_model,
    input_info,
    model_inputs,
)
from shardsmith.components.judging.verdict import Verdict
from shardsmith.components.serving.provenance import Provenance
from shardsmith.components.serving.served_model import served
from shardsmith.components.serving.skew import read_skew_report
from shardsmith.pipelines import infra_request

from ..weeks import write_week
from .running import rows, run, tiny_model


def run_fn(fn_args):
    graph = fn_args.transform_graph_path
    export_model(tiny_model(graph), graph, fn_args.serving_model_dir)
    seen = list(rows(model_inputs(fn_args.train_files, graph)))
    Path(fn_args.model_run_dir, "seen.json").write_text(json.dumps(seen))


@pytest.mark.slow
@pytest.mark.parametrize("store", ["uint8", "none"])
def test_every_component_takes_a_window(tmp_path, store):
    for week, colours in [(1, ["red", "white"]), (2, ["red", "green"]), (3, ["blue", "red"])]:
        data = write_week(tmp_path, week, colours, 8)
        run(tmp_path, ImageExampleGen(data))
    write_week(tmp_path, 3, ["blue", "red"], 10)  # so that this span is converted twice
    source = ImageExampleGen(data)
    latest = tfx.proto.RangeConfig(rolling_range=tfx.proto.RollingRange(num_spans=2))
    resolver = tfx.dsl.Resolver(
        tfx.dsl.experimental.SpanRangeStrategy,
        config={"range_config": latest},
        examples=tfx.dsl.Channel(type=standard_artifacts.Examples, producer_component_id=source.id),
    ).with_id("Window")
    resolver.add_upstream_node(source)
    examples, schema = resolver.outputs["examples"], source.outputs["schema"]
    statistics = ImageStatistics(examples, schema)
    transform = ImageTransform(examples, schema, Recipe(size=8), store=store)
    trainer = tfx.components.Trainer(
        examples=transform.outputs.get("transformed_examples", examples),
        transform_graph=transform.outputs["transform_graph"],
        run_fn=f"{__name__}.run_fn",
    )
    skew = SkewValidator(trainer.outputs["model"], examples, **transform.outputs)
    judge = Judge(trainer.outputs["model"], examples, skew.outputs["blessing"])
    made = run(tmp_path, source, resolver, statistics, transform, trainer, skew, judge)

    known = Provenance.find(made["Judge"]["blessing"])
    assert known.spans == [2, 3] and sum(known.splits.values()) == 36
    assert Verdict.load(made["Judge"]["blessing"]).scored["eval"] == known.splits["eval"]
    seen = json.loads(Path(made["Trainer"]["model_run"], "seen.json").read_text())
    assert len(seen) == known.splits["train"]
    assert {name.partition("/")[2][0] for name in seen} == {"2", "3"}
    figures = tfdv.load_stats_binary(
        f"{made['ImageStatistics']['statistics']}/Split-train/FeatureStats.pb"
    )
    assert figures.datasets[0].num_examples == len(seen)
    graph = made["ImageTransform"]["transform_graph"]
    assert input_info(graph).classes == ("red", "white", "green", "blue")
    report = read_skew_report(made["SkewValidator"]["blessing"])
    assert report["passed"] and report["max_abs_diff"] == 0

    model, raw = standard_artifacts.Model(), standard_artifacts.Examples()
    model.uri, raw.uri = made["Trainer"]["model"], made["ImageExampleGen"]["examples"]
    raw.split_names = '["train", "eval"]'
    (request,) = request_builder.build_requests("any", model, raw, infra_request())
    inputs = {name: tf.make_ndarray(values) for name, values in request.inputs.items()}
    with served(f"{model.uri}/Format-Serving", optimized=False) as server:
        assert server(request.model_spec.signature_name, inputs)["probabilities"].shape == (1, 4)
