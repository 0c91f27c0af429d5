import pickle

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from shardsmith.components.scoring import NOTHING, BoxScorer, ClassMatch

CLASSES, GRID = 4, 16


def random_boxes(rng, count):
    """On a coarse grid, so that overlaps tie and fall exactly on thresholds. Some have no area."""
    corner = rng.integers(0, GRID // 2, (count, 2))
    return np.hstack([corner, corner + rng.integers(0, GRID // 2, (count, 2))]) / GRID


def random_image(rng, index):
    objects, count = (
        rng.integers(0, 8),
        rng.choice([0, 3, 12, 30, 420], p=[0.1, 0.3, 0.3, 0.25, 0.05]),
    )
    boxes, labels = random_boxes(rng, objects), rng.integers(0, CLASSES - 1, objects)
    said, ids = random_boxes(rng, count + 2), rng.integers(0, CLASSES, count + 2)
    if objects:
        near = rng.random(count + 2) < 0.7
        copied = rng.integers(0, objects, near.sum())
        said[near], ids[near] = boxes[copied], labels[copied]
        said[:, 2:] += rng.integers(0, 3, (count + 2, 2)) / GRID / 2
    crowd = rng.random(objects) < 0.2
    truth = {"id": f"{index:04d}", "boxes": boxes, "box_labels": labels, "box_ignored": crowd}
    scores = rng.integers(1, 9, count + 2) / 8
    return truth, {"boxes": said, "scores": scores, "class_id": ids, "count": count}


def coco_of(images, annotations):
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(len(images))],
        "categories": [{"id": index} for index in range(CLASSES)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": int(label), "area": 1, **more}
            | {"bbox": [left, top, right - left, bottom - top]}
            for n, (image, (top, left, bottom, right), label, more) in enumerate(annotations, 1)
        ],
    }
    coco.createIndex()
    return coco


def pycocotools_scores(images):
    true, said = [], []
    for index, (truth, answer) in enumerate(images):
        for n, box in enumerate(truth["boxes"] * 64):
            true.append((index, box, truth["box_labels"][n], {"iscrowd": truth["box_ignored"][n]}))
        for n, box in enumerate(answer["boxes"][: answer["count"]] * 64):
            said.append((index, box, answer["class_id"][n], {"score": answer["scores"][n]}))
    evaluation = COCOeval(coco_of(images, true), coco_of(images, said), "bbox")
    evaluation.params.maxDets = [1000]  # every served box counts
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, -1]
    return [each[each > -1].mean() for each in (precision, precision[0])], precision


def scorer_of(images, match=None):
    scorer = BoxScorer(match)
    for truth, answer in images:
        scorer.add(truth, answer)
    return scorer


@pytest.mark.parametrize("seed", range(12))
def test_equals_pycocotools_in_any_order_of_merging(seed):
    rng = np.random.default_rng(seed)
    images = [random_image(rng, index) for index in range(12)]
    overall, precision = pycocotools_scores(images)

    scores = scorer_of(images).result()
    assert [scores.metrics["map"], scores.metrics["ap50"]] == pytest.approx(overall, abs=1e-12)
    for class_id in range(CLASSES):
        figures, expected = scores.by_class.get(class_id, {}), precision[..., class_id]
        assert figures.get("ap", -1) == pytest.approx(expected.mean(), abs=1e-12)
        assert figures.get("ap50", -1) == pytest.approx(expected[0].mean(), abs=1e-12)

    merged = BoxScorer()
    for part in np.array_split(rng.permutation(len(images)), 5):
        merged.merge(pickle.loads(pickle.dumps(scorer_of(images[index] for index in part))))
    assert merged.result() == scores


def test_confusion_tells_found_confused_missed_and_extra_apart():
    a, b, c, d, crowd = ([0, x, 0.1, x + 0.1] for x in (0, 0.2, 0.4, 0.6, 0.8))
    truth = {
        "boxes": [a, b, c, crowd, [0, 0, 0, 0]],
        "box_labels": [0, 0, 1, 1, -1],
        "box_ignored": [0, 0, 0, 1, 0],
    }
    answer = {
        "boxes": [a, b, d, crowd, d, c],
        "class_id": [2, 1, 2, 1, 0, 1],
        "scores": [0.9, 0.8, 0.7, 0.6, 0.5, 0.1],
        "count": 6,
    }
    scorer = BoxScorer(ClassMatch(["bird", "dog", "cat"], ["cat", "dog"]))
    assert scorer.add(truth, answer) == {"found": 1, "missed": 2, "extra": 2, "error": 4 / 6}
    assert scorer.confusion == {(0, 0): 1, (0, 1): 1, (1, NOTHING): 1, (NOTHING, 0): 1}
    assert scorer.result(only=[1]).metrics == {"map": 0.5, "ap50": 0.5}


def test_the_chosen_threshold_parts_right_from_wrong_boxes_and_only_confident_ones_count():
    a, b, c, d = ([0, x, 0.1, x + 0.1] for x in (0, 0.2, 0.4, 0.6))
    truth = {"boxes": [a, b], "box_labels": [0, 0]}
    answer = {
        "boxes": [a, b, c, d],
        "class_id": [0] * 4,
        "scores": [0.9, 0.8, 0.6, 0.3],
        "count": 4,
    }
    scorer = BoxScorer()
    assert scorer.add(truth, answer)["extra"] == 2
    (threshold,) = scorer.thresholds()
    assert 0.6 < threshold < 0.8
    assert scorer.ranking().curve()[-1] == (1, 1)
    decided = scorer.decided(answer, threshold)
    assert BoxScorer().add(truth, decided)["error"] == 0
    assert scorer.columns(decided)["boxes"] == [a, b]
