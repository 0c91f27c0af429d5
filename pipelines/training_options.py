"""The options of the built-in Trainer module. Nothing heavy is imported, so `--help` lists them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from ..components.training.choices import Augmentation, split_names
from ..records.errors import option

# Of the small ones tried, its frozen features gave the best labels, masks and boxes. Apache-2.0.
DEFAULT_BACKBONE = "hf://facebook/dinov2-small"
DEFAULT_NORMALIZATION: Literal["imagenet"] = "imagenet"


class TrainingOptions(BaseModel):
    """What the built-in Trainer module reads. Options that contradict each other are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str | None = Field(
        default=None,
        description="Your own model: a dotted path to build(input_shape, num_classes).",
    )
    backbone: str | None = Field(
        default=None,
        min_length=1,
        description="A pretrained KerasHub preset or folder, or none to start from random weights."
        f"  [default: {DEFAULT_BACKBONE}]",
    )
    minutes: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="About how long training may take. Time to spare goes to fine-tuning.",
    )
    fine_tune_steps: int | None = Field(
        default=None, ge=0, description="Further steps that train the backbone too, if that helps."
    )
    batch_size: int | None = Field(default=None, ge=1, description="Images in a training step.")
    learning_rate: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description="Adam's peak learning rate."
    )
    augment: bool = Field(default=True, description="Change training images at random.")
    augment_with: Annotated[tuple[Augmentation, ...], BeforeValidator(split_names)] = Field(
        default=(), description="Which changes, of flip,turn,zoom,color; chosen unless given."
    )
    seed: int = Field(
        default=0, ge=0, lt=2**32, description="Seeds weights, shuffling and augmentation."
    )

    @field_validator("backbone")
    @classmethod
    def _none_in_any_case(cls, name: str | None) -> str | None:
        return "none" if name and name.strip().lower() == "none" else name

    @model_validator(mode="after")
    def _every_option_takes_effect(self) -> Self:
        if self.model and self.backbone not in (None, "none"):
            raise ValueError(
                f"{option('model')} is the whole network, so {option('backbone')} would not be "
                "used. Give one of them"
            )
        if self.fine_tune_steps and not self.pretrained:
            raise ValueError(
                f"{option('fine_tune_steps')} trains a backbone; name one with {option('backbone')}"
            )
        if self.augment_with and not self.augment:
            raise ValueError(
                f"{option('augment_with')} has no effect with augmentation turned off. Give one "
                "of them"
            )
        return self

    @property
    def pretrained(self) -> str | None:
        """The backbone that is trained on, if any."""
        return None if self.model or self.backbone == "none" else self.backbone or DEFAULT_BACKBONE

    @property
    def chooses_changes(self) -> bool:
        """Whether the Trainer decides how images are augmented."""
        return self.augment and not self.augment_with

    def for_trainer(self) -> dict[str, Any]:
        """These options as JSON values."""
        return self.model_dump(mode="json", include=set(TrainingOptions.model_fields))
