"""Recipes: flat, typed TOML files."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mansard.errors import MansardError
from mansard.models.card import EXTERNAL, Architecture, Side
from mansard.models.folder import bundled_names
from mansard.text import first_fault, read_toml
from mansard.tiling import check_windows

BUILT_IN = Path(__file__).parent / "recipes"
FINE_TUNING_RATE = 0.25  # of the recipe's, so that a run keeps what its start had learnt
MAX_BYTES = 64 * 2**10
NETWORK_OPTIONS = {
    "backbone",
    "dlef",
    "attention",
    "mdc",
    "lgfe",
    "width",
    "detail",
    "seams",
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
    attention: Literal["ta", "se", "ca", "ea", "cbam"] | None = None
    mdc: bool | None = None
    width: int | None = Field(default=None, ge=1, le=2048)
    detail: int | None = Field(default=None, ge=0, le=256)
    seams: bool | None = None
    queries: int | None = Field(default=None, ge=2, le=1000)
    pixel_layers: int | None = Field(default=None, ge=1, le=24)
    query_layers: int | None = Field(default=None, ge=1, le=24)
    frozen: bool = False
    frozen_blocks: int = Field(default=0, ge=0)
    frozen_norms: Chance = 0
    cache: int = Field(default=0, ge=0, le=100_000)

    metres_per_pixel: float | None = Field(default=None, gt=0)
    finest_metres: float | None = Field(default=None, gt=0)
    short_side: int = Field(default=512, ge=32, le=4096)
    field_of_view: float = Field(default=90, ge=50, le=110)
    window: Side = 512
    overlap: int = 64
    compact: bool = False
    int8: bool = False

    steps: int = Field(default=40_000, ge=1)
    batch: int = Field(default=2, ge=1, le=4096)
    accumulate: int = Field(default=1, ge=1)
    crop: Side = 512
    learning_rate: float = Field(default=6e-4, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    backbone_rate: float = Field(default=1, gt=0)
    layer_decay: float = Field(default=1, gt=0, le=1)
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

    balance: Chance = 0
    rare_chance: Chance = 0
    rotation: float = Field(default=15, ge=0, le=180)
    zoom: float = Field(default=1, ge=1, le=4)
    warp_chance: Chance = 1
    tilt: float = Field(default=0, ge=0, le=45)
    tumble_chance: Chance = 0
    quarter_turns: bool = False
    patch_chance: Chance = 0
    mix_chance: Chance = 0
    plain_chance: Chance = 0
    lawn_chance: Chance = 0
    terrace_chance: Chance = 0
    colour_chance: Chance = 0
    shade_chance: Chance = 0
    optics_chance: Chance = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.cache and not self.frozen:
            raise ValueError("only a frozen backbone can be cached, so add frozen = true")
        if self.batch % self.accumulate:
            raise ValueError("accumulate must divide the batch evenly")
        if self.finest_metres and not self.finest_metres <= (self.metres_per_pixel or 0):
            raise ValueError("finest_metres needs a metres_per_pixel that is no finer")
        if self.builder and self.frozen:
            raise ValueError("a builder freezes its own parts, so leave out frozen")
        return self

    @property
    def builder(self) -> str | None:
        """A user's own function, as FILE.py:FUNCTION or MODULE:FUNCTION."""
        return self.network if ":" in self.network else None

    @property
    def architecture(self) -> Architecture:
        if self.builder:
            return Architecture(name=EXTERNAL, options={"builder": Path(self.builder).name})
        options = self.model_dump(include=NETWORK_OPTIONS, exclude_none=True)
        name = self.network.strip().lower()
        return Architecture(name=name, options={"backbone": _usual_backbone(name)} | options)


def _usual_backbone(network: str) -> str:
    if "former" in network:
        return "swin-b" if "mask2former" in network else "mit-b0"
    others = {
        "quick": "dinov2-s",
        "lean-unet": "timm/resnet18.a1_in1k",
        "upernet": "swin-t",
        "hrnet": "timm/hrnet_w18.ms_aug_in1k",
    }
    return others.get(network, "timm/resnet50.a1_in1k")


def default_recipe(start: Architecture | None, aerial: bool) -> Recipe:
    """One that suits a laptop, and the network that the run starts from."""
    if start is None:
        return load_recipe("c-asegformer-cpu" if aerial else "quick")
    name = "hg-mask2former-cpu" if "mask2former" in start.name else "c-asegformer-cpu"
    if start.name in ("quick", "lean-unet"):
        name = "quick" if "dinov2" in str(start.options.get("backbone")) else "lean-unet"
    recipe = load_recipe(name)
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
    if not (settings := read_toml(path, MAX_BYTES)):
        raise MansardError(f"{path}: it is empty. docs/training.md lists a recipe's keys.")
    try:
        return checked_recipe(settings, path.parent)
    except MansardError as error:
        raise MansardError(f"{path}: {error}") from error


def checked_recipe(settings: dict[str, Any], folder: Path) -> Recipe:
    """A builder's file is looked for from `folder`, and so is a model to start from."""
    try:
        recipe = Recipe.model_validate(settings)
    except ValidationError as error:
        raise MansardError(
            f"{first_fault(error)}. docs/training.md lists a recipe's keys."
        ) from error
    check_windows(recipe.window, recipe.overlap)
    if recipe.builder and ".py:" in recipe.builder:
        recipe = recipe.model_copy(update={"network": str((folder / recipe.builder).absolute())})
    if recipe.start and recipe.start not in bundled_names() and (folder / recipe.start).is_dir():
        recipe = recipe.model_copy(update={"start": str((folder / recipe.start).absolute())})
    return recipe
