"""Finds in stored images what their manifest does not say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..features.stored import Stored
from ..images.levels import Range, levels_of, range_in_use
from ..images.orientation import JPEG, orientation_of
from ..jobs.mapping import map_shards
from ..jobs.runner import Runner
from ..store import storage
from .discovery import ShardFile
from .source import numbered_records


@dataclass
class ImageSurvey:
    """The range of each 16-bit image of `train`, and whether any PNG or WebP file is turned."""

    ranges: list[Range] = field(default_factory=list)
    has_turned_pngs: bool = False

    def __iadd__(self, other: ImageSurvey) -> ImageSurvey:
        self.ranges += other.ranges
        self.has_turned_pngs |= other.has_turned_pngs
        return self

    @property
    def levels(self) -> Range | None:
        """The range of all those images together."""
        return levels_of(self.ranges)


def survey_images(
    shards: Mapping[str, Sequence[ShardFile]], runner: Runner, scratch: storage.Uri
) -> ImageSurvey:
    """Reads the field `image` of these shards, given by split. It decodes only 16-bit files."""
    jobs = {split: [(split, shard) for shard in files] for split, files in shards.items()}
    return map_shards(_survey, jobs, runner, tally=ImageSurvey, scratch=scratch).total()


def _survey(job: tuple[str, ShardFile]) -> ImageSurvey:
    (split, shard), found = job, ImageSurvey()
    for *_, record in numbered_records(shard):
        with suppress(ValueError):  # whoever uses the record reports that it has no image
            data = Stored(record).file("image")
            found.has_turned_pngs |= not data.startswith(JPEG) and orientation_of(data) > 1
            if split == "train" and (in_use := range_in_use(data)):
                found.ranges.append(in_use)
    return found
