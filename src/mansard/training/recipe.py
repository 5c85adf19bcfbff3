"""Recipes: flat, typed TOML files."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mansard.errors import MansardError
from mansard.models.card import Architecture, Side
from mansard.text import first_fault
from mansard.tiling import check_windows

BUILT_IN = Path(__file__).parent / "recipes"
DEFAULT = "c-asegformer-cpu"
MAX_BYTES = 64 * 2**10
NETWORK_OPTIONS = {"backbone", "dlef", "mdc", "width", "detail"}

Chance = Annotated[float, Field(ge=0, le=1)]


class Recipe(BaseModel):
    """The defaults are those of the C_ASegformer paper. docs/training.md explains each key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    network: str = "c-asegformer"
    backbone: str = "mit-b0"
    pretrained: bool = True
    dlef: bool | None = None
    mdc: bool | None = None
    width: int = Field(default=256, ge=1, le=2048)
    detail: int = Field(default=0, ge=0, le=256)

    metres_per_pixel: float | None = Field(default=None, gt=0)
    short_side: int = Field(default=512, ge=32, le=4096)
    window: Side = 512
    overlap: int = 64
    compact: bool = False

    steps: int = Field(default=40_000, ge=1)
    batch: int = Field(default=2, ge=1, le=4096)
    crop: Side = 512
    learning_rate: float = Field(default=6e-4, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    warmup: float = Field(default=0, ge=0, lt=1)
    dice_weight: float = Field(default=0, ge=0)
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

    @property
    def architecture(self) -> Architecture:
        options = self.model_dump(include=NETWORK_OPTIONS, exclude_none=True)
        return Architecture(name=self.network.strip().lower(), options=options)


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
