import numpy as np
import pytest

from shardsmith.pipelines.evaluation import count_agreement, summarize


def test_ignored_pixels_and_absent_classes_do_not_count():
    truth, said = np.array([0, 0, 0, 3, 255, 255]), np.array([0, 0, 3, 3, 1, 0])
    metrics = summarize(count_agreement(truth, said, 255))
    assert metrics["accuracy", None] == 3 / 4
    assert (metrics["iou", 0], metrics["iou", 3]) == (2 / 3, 1 / 2)
    assert metrics["mean_iou", None] == pytest.approx(7 / 12)
    assert ("iou", 1) not in metrics
