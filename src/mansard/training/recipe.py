"""Recipes: flat, typed TOML files."""

import tomllib
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mansard.errors import MansardError
from mansard.models.card import Architecture, Side
from mansard.text import first_fault
from mansard.tiling import check_windows

BUILT_IN = Path(__file__).parent / "recipes"
FINE_TUNING_RATE = 0.25  # of the recipe's, so that a run keeps what its start had learnt
MAX_BYTES = 64 * 2**10
NETWORK_OPTIONS = {
    "backbone",
    "dlef",
    "mdc",
    "lgfe",
    "width",
    "detail",
    "queries",
    "pixel_layers",
    "query_layers",
}

Chance = Annotated[float, Field(ge=0, le=1)]


class Recipe(BaseModel):
    """The defaults are those of the C_ASegformer paper. docs/training.md explains each key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    network: str = "c-asegformer"
    backbone: str | None = None
    pretrained: bool = True
    start: str | None = None
    lgfe: int | None = Field(default=None, ge=0, le=3)
    dlef: bool | None = None
    mdc: bool | None = None
    width: int | None = Field(default=None, ge=1, le=2048)
    detail: int | None = Field(default=None, ge=0, le=256)
    queries: int | None = Field(default=None, ge=2, le=1000)
    pixel_layers: int | None = Field(default=None, ge=1, le=24)
    query_layers: int | None = Field(default=None, ge=1, le=24)
    frozen: bool = False
    cache: int = Field(default=0, ge=0, le=100_000)

    metres_per_pixel: float | None = Field(default=None, gt=0)
    short_side: int = Field(default=512, ge=32, le=4096)
    field_of_view: float = Field(default=90, ge=50, le=110)
    window: Side = 512
    overlap: int = 64
    compact: bool = False

    steps: int = Field(default=40_000, ge=1)
    batch: int = Field(default=2, ge=1, le=4096)
    crop: Side = 512
    learning_rate: float = Field(default=6e-4, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    backbone_rate: float = Field(default=1, gt=0)
    clip: float = Field(default=0, ge=0)
    decay_power: float = Field(default=1, ge=0, le=4)
    warmup: float = Field(default=0, ge=0, lt=1)
    dice_weight: float = Field(default=0, ge=0)
    # Over a half, such a class becomes the safe answer wherever two true ones are in doubt.
    painted_over: Chance = 0.3
    cdcc_weight: float = Field(default=0, ge=0)
    points: int = Field(default=12_544, ge=16, le=2**18)
    mixed_precision: bool = True
    validations: int = Field(default=10, ge=1)

    rotation: float = Field(default=15, ge=0, le=180)
    zoom: float = Field(default=1, ge=1, le=4)
    warp_chance: Chance = 1
    quarter_turns: bool = False
    patch_chance: Chance = 0
    plain_chance: Chance = 0
    colour_chance: Chance = 0
    optics_chance: Chance = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.cache and not self.frozen:
            raise ValueError("only a frozen backbone can be cached, so add frozen = true")
        return self

    @property
    def architecture(self) -> Architecture:
        options = self.model_dump(include=NETWORK_OPTIONS, exclude_none=True)
        name = self.network.strip().lower()
        return Architecture(name=name, options={"backbone": _usual_backbone(name)} | options)


def _usual_backbone(network: str) -> str:
    return "swin-b" if "mask2former" in network else "dinov2-s" if network == "quick" else "mit-b0"


def default_recipe(start: Architecture | None, aerial: bool) -> Recipe:
    """One that suits a laptop, and the network that the run starts from."""
    if start is None:
        return load_recipe("c-asegformer-cpu" if aerial else "quick")
    own = "hg-mask2former-cpu" if "mask2former" in start.name else "c-asegformer-cpu"
    recipe = load_recipe("quick" if start.name == "quick" else own)
    return recipe.model_copy(update={"learning_rate": recipe.learning_rate * FINE_TUNING_RATE})


def recipe_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_recipe(name: str | Path) -> Recipe:
    """A built-in recipe by name, or a TOML file."""
    path = BUILT_IN / f"{name}.toml" if name in recipe_names() else Path(name)
    if not path.is_file():
        raise MansardError(
            f"{name} is not a recipe. Give a TOML file, or one of: {', '.join(recipe_names())}."
        )
    if path.stat().st_size > MAX_BYTES:
        raise MansardError(f"{path} is over {MAX_BYTES // 2**10} kB, so it is no recipe.")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if not settings:
            raise MansardError("it is empty. docs/training.md lists a recipe's keys.")
        recipe = Recipe.model_validate(settings)
        check_windows(recipe.window, recipe.overlap)
    except ValidationError as error:
        raise MansardError(
            f"{path}: {first_fault(error)}. docs/training.md lists a recipe's keys."
        ) from error
    except MansardError as error:
        raise MansardError(f"{path}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise MansardError(f"{path} is not flat TOML in UTF-8: {error}.") from error
    return recipe
