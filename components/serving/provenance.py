"""Where a pushed model came from, in its `assets.extra/version.json`. It needs no TensorFlow."""

from __future__ import annotations

import re
from typing import Any

import pydantic

from ...records.errors import ShardsmithError
from ...records.store import storage

PROVENANCE_FILE = "assets.extra/version.json"


class Spread(pydantic.BaseModel):
    """How `count` examples fall into bins: each bin's mean share, and the variance of that share.

    Numbers have a `median`, and fall below, between or above two `edges`.
    """

    count: int
    bins: dict[str, tuple[float, float]]
    edges: tuple[float, float] | None = None
    median: float | None = None


class Provenance(pydantic.BaseModel):
    """What a version was made from and how it scored. It holds no credentials and no example.

    Attributes:
        data, spans: The path or function that the examples came from, and its spans.
        options: Those that were given.
        inputs: A digest of the examples' content and of all that decides how they are learnt.
        shards: Digests of the examples' shards, by which new data is told from known.
        profile: How the training examples are spread, by each measure that drift looks at.
        restores: For a rollback, the version of which this one is a copy.
        withdrawn: For a rollback, the fingerprints and `inputs` of models that stay unpushed.
    """

    release: str | None = None
    data: str | None = None
    spans: list[int] = []
    options: dict[str, Any] = {}
    splits: dict[str, int] = {}
    metrics: dict[str, float] = {}
    intervals: dict[str, tuple[float, float]] = {}
    test_metrics: dict[str, float] = {}
    inputs: str | None = None
    shards: list[str] = []
    profile: dict[str, Spread] = {}
    restores: int | None = None
    withdrawn: list[str] = []

    @classmethod
    def find(cls, folder: str) -> Provenance | None:
        """That of a version's folder; None if another Pusher or an earlier release made it."""
        if not storage.exists(path := storage.join(folder, PROVENANCE_FILE)):
            return None
        try:
            return cls.model_validate_json(storage.read_bytes(path))
        except pydantic.ValidationError as error:
            raise ShardsmithError(f"{path} is damaged; restore it, or remove it.") from error

    def save(self, folder: str) -> None:
        """Writes it into a folder."""
        text = self.model_dump_json(indent=2)
        storage.write_bytes(storage.join(folder, PROVENANCE_FILE), text.encode())


def without_secrets(value: Any) -> Any:
    """JSON values in which no URI has a user, a password or a query."""
    if isinstance(value, dict):
        return {key: without_secrets(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(without_secrets, value))
    if not isinstance(value, str) or "://" not in value:
        return value
    # A key may hold slashes. In hf://, an @ names a revision.
    return re.sub(r"(?<!hf)://(?:[^/@]*@|[^/:@]*:[^@]*@)", "://", value.partition("?")[0])
