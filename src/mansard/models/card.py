"""`model.json`: all that is known of a model but its weights."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from mansard.classes import IGNORED, ClassTable
from mansard.models.share_errors import ShareErrors
from mansard.tiling import MAX_WINDOW, WINDOW_MULTIPLE

FORMAT_VERSION = 1
EXTERNAL = "external"
"""The architecture of a user's own network, of which a model folder holds no code."""
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)

Side = Annotated[int, Field(ge=2 * WINDOW_MULTIPLE, le=MAX_WINDOW, multiple_of=WINDOW_MULTIPLE)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Architecture(Record):
    name: str
    """A key of `networks.builders.BUILDERS`."""
    options: dict[str, Any] = {}


class Normalisation(Record):
    """Applied to RGB values of 0 to 255."""

    mean: tuple[float, float, float] = IMAGENET_MEAN
    std: tuple[float, float, float] = IMAGENET_STD

    @property
    def fill(self) -> tuple[int, ...]:
        """The colour that stands in for no-data: zero once normalised."""
        return tuple(round(channel) for channel in self.mean)


class Scale(Record):
    """An imported checkpoint has neither: it sees a raster as it is, and a photo at its window."""

    metres_per_pixel: float | None = Field(default=None, gt=0)
    """For aerial imagery."""
    finest_metres: float | None = Field(default=None, gt=0)
    """Imagery finer than `metres_per_pixel` keeps its own pixel size, down to this."""
    short_side: int | None = Field(default=None, ge=32, le=4096)
    """For photos, which are resized until their shorter side has this many pixels."""
    field_of_view: float = Field(default=90, ge=50, le=110)
    """For panoramas: the degrees that a view of `short_side` pixels spans."""


class Source(Record):
    name: str
    terms: str


class Card(Record):
    format_version: int = FORMAT_VERSION
    architecture: Architecture
    classes: ClassTable
    normalisation: Normalisation = Normalisation()
    scale: Scale = Scale()
    window: Side = 512
    overlap: int = Field(default=64, ge=0)
    bfloat16: bool = False
    """Whether the network was found to keep its answers in bfloat16."""
    int8: bool = False
    """Whether it was found to keep its scores in INT8, for which the folder then holds ranges."""
    recipe: dict[str, Any] = {}
    training_data: tuple[Source, ...] = ()
    training: dict[str, Any] = {}
    validation: dict[str, Any] = {}
    share_errors: ShareErrors | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        ids = [entry.id for entry in self.classes]
        if ids != list(range(len(ids))) or not 2 <= len(ids) <= IGNORED:
            raise ValueError(f"there must be 2 to {IGNORED} classes, with ids in order from 0")
        if self.overlap > self.window // 2:
            raise ValueError("the overlap must be at most half of the window")
        return self

    @property
    def has_seams(self) -> bool:
        """Whether the classes' probabilities are followed by that of a seam between buildings."""
        return bool(self.architecture.options.get("seams"))

    @property
    def planes(self) -> int:
        return len(self.classes) + self.has_seams

    @property
    def terms(self) -> str:
        return " ".join(f"{source.name}: {source.terms}" for source in self.training_data)
