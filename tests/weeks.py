"""Generated weeks of class folders, whose pictures are of their class's colour."""

from PIL import Image, ImageEnhance

from .pictures import noise


def write_week(root, number, colours, count=20, brightness=1.0):
    for place, colour in enumerate(colours):
        (folder := root / f"week-{number}" / colour).mkdir(parents=True, exist_ok=True)
        for n in range(count):
            grain = noise(seed=number * 10_000 + place * 1000 + n)
            picture = Image.blend(grain, Image.new("RGB", grain.size, colour), 0.7)
            ImageEnhance.Brightness(picture).enhance(brightness).save(folder / f"{number}-{n}.png")
    return str(root / "week-{SPAN}")
