"""Tries a backbone or the user's model before any data is converted."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from ..components import require_tfx
from ..records.images.choices import TRIAL_SIZE, Normalization
from .training_options import DEFAULT_NORMALIZATION

if TYPE_CHECKING:
    from .settings import Settings


def try_training(settings: Settings, task: str | None, classes: int | None) -> Normalization | None:
    """Raises ShardsmithError if `settings.model` or `settings.backbone` cannot be trained.

    `task` and the number of `classes` are None where the data has not been seen. Returns the
    normalisation that the backbone brings, if there is one and `settings` names none.
    """
    is_named = "normalize" in settings.model_fields_set
    if settings.trainer or not (settings.model or settings.pretrained):
        return None
    if not (settings.model or settings.backbone):  # the default one is known to suit all data
        return None if is_named else DEFAULT_NORMALIZATION
    size = settings.size or TRIAL_SIZE
    require_tfx()
    from ..components.tasks import TASKS
    from ..components.training.own_model import build_own_model, check_trainable

    if settings.model:
        shape = (*size, 3) if settings.channels == "last" else (3, *size)
        _, forward = build_own_model(settings.model, shape, classes or 2)
        if task:
            check_trainable(forward(), TASKS[task], size, classes or 0)
        return None
    from ..components.training.backbones import load_backbone, normalization_of

    assert settings.backbone
    load_backbone(settings.backbone, size, TASKS[task] if task else next(iter(TASKS.values())))
    return None if is_named else normalization_of(settings.backbone)


def is_absent_folder(backbone: str | None) -> bool:
    """Whether a backbone is a full path that this machine lacks, as one on a cluster's volume."""
    return bool(backbone and Path(backbone).is_absolute() and not Path(backbone).exists())


def backbone_fingerprint(name: str | None) -> str:
    """Changes with the content of a backbone's folder. TFX's cache sees only the folder's name."""
    digest, folder = hashlib.sha256(), Path(name or "")
    for file in sorted(filter(Path.is_file, folder.rglob("*"))) if name else ():
        with file.open("rb") as content:
            own = hashlib.file_digest(content, "sha256").digest()
        digest.update(bytes(file.relative_to(folder)) + own)
    return digest.hexdigest()
