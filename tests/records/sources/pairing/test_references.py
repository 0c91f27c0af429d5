"""Paths from another machine."""

import pytest

from ..formats.objects import refusal
from ..helpers import find, labels_of, make


def test_files_may_have_been_gathered_in_one_folder(root):
    make(root, ["images/1.jpg", "images/2.jpg"])
    make(root, {"labels.csv": "image,label\n/data/cats/1.jpg,cat\n/data/dogs/2.jpg,dog"})
    assert [name for _, name in labels_of(find(root)).values()] == ["cat", "dog"]


def test_a_lost_file_is_not_its_namesake_in_another_folder(root):
    make(root, ["cats/1.jpg", "cats/2.jpg", "dogs/3.jpg"])
    rows = "/data/dogs/1.jpg,dog\n/data/cats/2.jpg,cat\n/data/dogs/3.jpg,dog"
    make(root, {"labels.csv": f"image,label\n{rows}"})
    assert "/data/dogs/1.jpg: is not among the images" in refusal(root, layout="table")


def test_the_boxes_of_two_namesakes_are_not_joined(root):
    rows = "/data/day/1.jpg,cat,1,1,5,5\n/data/night/1.jpg,dog,2,2,6,6"
    make(root, {"images/1.jpg": None, "labels.csv": f"image,label,xmin,ymin,xmax,ymax\n{rows}"})
    assert "Bad files" in refusal(root)


@pytest.mark.parametrize("options", [{}, {"task": "segmentation"}, {"label_column": "mask"}])
def test_an_image_does_not_stand_in_for_its_lost_mask(root, options):
    rows = "\n".join(f"/data/images/{n}.jpg,/data/masks/{n}.jpg" for n in "123")
    make(make(root, [f"images/{n}.jpg" for n in "123"]), {"labels.csv": f"image,mask\n{rows}"})
    assert "mask" in refusal(root, **options)
