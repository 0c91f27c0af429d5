"""Judge between stock components, in a pipeline of one's own."""

import shutil

import pytest
from tfx import v1 as tfx
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing

from shardsmith.components import Judge
from shardsmith.components.judging.verdict import Verdict
from shardsmith.components.serving.description import ModelDescription

from ..running import run
from .test_verdict import write


def test_stock_pusher_and_resolver_take_its_blessing(model_for, tmp_path):
    data, serving = write(tmp_path), tmp_path / "serving"

    def attempt(*classes):
        """The verdict on a model that has these names for red, green and blue."""
        trained = tmp_path / "-".join(classes)
        saved = str(shutil.copytree(model_for("classification"), trained / "Format-Serving"))
        ModelDescription.find(saved).model_copy(update={"classes": classes}).save(saved)
        examples = tfx.dsl.Importer(data, Examples).with_id("Examples")
        model = tfx.dsl.Importer(str(trained), Model).with_id("Model")
        last = tfx.dsl.Resolver(
            tfx.dsl.experimental.LatestBlessedModelStrategy,
            model=tfx.dsl.Channel(type=Model),
            model_blessing=tfx.dsl.Channel(type=ModelBlessing),
        ).with_id("Last")
        candidate = model.outputs["result"]
        judge = Judge(candidate, examples.outputs["result"], baseline_model=last.outputs["model"])
        pusher = tfx.components.Pusher(
            candidate,
            judge.outputs["blessing"],
            push_destination=tfx.proto.PushDestination(filesystem={"base_directory": str(serving)}),
        )
        results = run(tmp_path, examples, model, last, judge, pusher)
        return Verdict.load(results["Judge"]["blessing"])

    first = attempt("red", "green", "blue")
    assert (first.reasons, first.baseline_metrics, len(list(serving.iterdir()))) == ([], {}, 1)
    shutil.rmtree(serving)
    second = attempt("green", "red", "blue")
    assert second.baseline_metrics["accuracy"] == 1 and second.reasons and not serving.exists()


@pytest.mark.parametrize(
    "options",
    [
        {"min": {"auc": 0.5}},
        {"allow": ["everything"]},
        {"min_accuracy": 0.5},
        {"serving_dir": "models", "baseline_model": tfx.dsl.Channel(type=Model)},
    ],
)
def test_options_that_cannot_take_effect_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Judge(tfx.dsl.Channel(type=Model), tfx.dsl.Channel(type=Examples), **options)
