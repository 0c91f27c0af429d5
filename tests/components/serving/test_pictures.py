"""Unusual pictures reach a served model, `predict` and `evaluate` as they reached training."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from shardsmith import records
from shardsmith.components import Recipe, export_model, model_inputs
from shardsmith.components.inference.prediction import predict
from shardsmith.components.serving.description import ModelDescription
from shardsmith.components.serving.served_model import served
from shardsmith.components.serving.skew import measure_skew
from shardsmith.components.transform.source_images import check_source
from shardsmith.pipelines import evaluate
from shardsmith.records import ShardsmithError

from ...pictures import deep_png, encoded, levelled, noise, ramp, tiff, turned
from ...records.converting.test_pictures import as_format_1
from ...records.sources.helpers import make
from ..inference.models import CLASSES, save_model, stripes
from ..running import rows, tiny_model
from ..transform.fitting import fit

SIDE, BLUE = 16, (0, 0, 255)
THERMAL = ramp(7000, 7150, SIDE)
UPRIGHT = np.asarray(noise(SIDE, SIDE))
RECIPE = Recipe(SIDE, normalize="0..255", background=BLUE)
GREY = {"photometric": "minisblack"}
# Each file, and the picture in it.
FILES = {
    "deep.png": (deep_png(THERMAL), levelled(THERMAL, 7000, 7150)),
    "clear.png": (encoded(Image.new("RGBA", (SIDE, SIDE))), np.full((SIDE, SIDE, 3), BLUE)),
    "turned.webp": (turned(UPRIGHT, 6, "WEBP", lossless=True), UPRIGHT),
}
MASK = np.uint8(THERMAL > 7100)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for name, (data, _) in FILES.items():
        make(folder / "data", {f"images/{name}": data, f"masks/{name.split('.')[0]}.png": MASK})
    stacks = {"images/z.tif": [THERMAL, THERMAL.T], "masks/z.tif": [MASK, MASK.T]}
    make(folder / "data", {name: tiff(np.stack(pages), **GREY) for name, pages in stacks.items()})
    records.convert(folder / "data", folder / "raw", eval_fraction=0)
    examples, graph = fit(folder / "raw", folder, RECIPE)
    export_model(tiny_model(graph), graph, folder / "1")
    return folder, examples, graph


def test_training_and_serving_see_what_a_viewer_shows(run):
    folder, examples, graph = run
    trained = rows(model_inputs(examples, graph))
    with served(str(folder / "1")) as model:
        answer = model("preprocess", [data for data, _ in FILES.values()])["image"]
    for (name, (_, shown)), asked in zip(FILES.items(), answer, strict=True):
        np.testing.assert_allclose(asked, shown, atol=1e-3)
        np.testing.assert_array_equal(trained[f"images/{name}"]["image"], asked)
    skew = measure_skew(str(folder / "1"), str(folder / "raw"), examples, graph, ["train"], 9, 0)
    assert (skew["examples"], skew["max_abs_diff"], skew["problems"]) == (5, 0, [])
    assert ModelDescription.find(str(folder / "1")).recipe.levels == (7000, 7150)


def test_predict_and_evaluate_answer_each_page(run, tmp_path):
    model, data = run[0] / "1", run[0] / "data"
    for _ in range(2):  # it replaces its own pictures
        table = predict(model, data / "images/z.tif", output=tmp_path).to_pydict()
    assert table["path"] == [f"{data}/images/z.tif#{number}" for number in (1, 2)]
    assert table["overlay"] == [f"{tmp_path}/z_overlay_page{number}.png" for number in (1, 2)]
    assert np.ptp(imagecodecs.imread(table["overlay"][1])[..., 0]) > 100
    assert evaluate(model, data, split="all")["examples"] == 5


def test_a_model_keeps_the_bands_that_it_was_trained_on(tmp_path):
    bands = np.dstack([UPRIGHT, UPRIGHT[::-1]])[..., :5]
    files = {f"data/{name}/1.tif": tiff(bands, planarconfig="contig", **GREY) for name in "ab"}
    make(tmp_path, files | {"same.png": bands[..., [4, 0, 1]]})
    records.convert(tmp_path / "data", tmp_path / "raw", bands=(4, 0, 1), eval_fraction=0)
    _, graph = fit(tmp_path / "raw", tmp_path, Recipe(SIDE))
    export_model(tiny_model(graph), graph, model := tmp_path / "1")
    paths = [tmp_path / "data/a/1.tif", tmp_path / "same.png"]
    first, second = predict(model, paths)["probability"].to_pylist()
    assert first == second != predict(model, paths, bands="2")["probability"][0].as_py()
    assert evaluate(model, tmp_path / "data", split="all")["examples"] == 2


def test_older_records_are_measured_and_keep_the_frame_of_their_masks(tmp_path):
    tall = np.rot90(UPRIGHT[:8])
    table = [
        {"id": "deep", "image": deep_png(THERMAL), "mask": MASK},
        {"id": "turned", "image": turned(UPRIGHT[:8], 6), "mask": tall[..., 0] // 128},
    ]
    features = {"image": records.Image(), "mask": records.Mask(("a", "b"))}
    records.write(table, raw := tmp_path / "raw", features=features)
    as_format_1(raw)
    trained = rows(model_inputs(*fit(raw, tmp_path, Recipe(SIDE, "pad", "0..255"))))
    np.testing.assert_allclose(trained["deep"]["image"], FILES["deep.png"][1], atol=1e-3)
    np.testing.assert_allclose(trained["turned"]["image"][:, 4:12], tall, atol=1e-3)


def test_an_older_model_is_scored_in_the_frame_of_new_records(tmp_path):
    pixels = stripes("red", "green", "blue", "blue")
    files = {"images/a.png": turned(pixels, 6), "masks/a.png": np.uint8(pixels.argmax(2))}
    make(tmp_path / "data", files | {"classes.txt": "\n".join(CLASSES)})
    model = save_model(tmp_path / "1", "segmentation")
    assert evaluate(model, tmp_path / "data", split="all")["metrics"]["mean_iou"] == 1


@pytest.mark.parametrize("asked", [{"levels": (0, 9)}, {"background": BLUE}])
def test_resized_records_refuse_another_rendering(run, tmp_path, asked):
    manifest = records.convert(run[0] / "raw", tmp_path, resize=(8, 8))
    check_source(manifest, Recipe(8, levels=(7000, 7150)), "")
    with pytest.raises(ShardsmithError, match=f"were resized, so {next(iter(asked))}"):
        check_source(manifest, Recipe(8, **asked), "")
