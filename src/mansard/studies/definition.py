"""Study files: which variants to train, on what, and how often."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mansard.errors import MansardError
from mansard.models.card import Side
from mansard.studies.scales import Scale, scaled_down
from mansard.text import first_fault, read_toml
from mansard.training.recipe import Recipe, checked_recipe, load_recipe, recipe_names

BUILT_IN = Path(__file__).parent / "files"
MAX_BYTES = 256 * 2**10
MAX_RUNS = 5000

Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Data(_Table):
    path: str
    classes: str | None = None
    gsd: float | None = None
    area: str | None = None
    train: bool = True
    test: str | None = None
    holdout: float = Field(default=0.2, gt=0, lt=1)
    limit: int | None = Field(default=None, ge=1)
    resample: bool = True


class Profiling(_Table):
    warmup: int = Field(default=20, ge=0)
    runs: int = Field(default=200, ge=1)
    size: Side | None = None


class Smaller(BaseModel):
    """Any other key is a recipe's."""

    model_config = ConfigDict(frozen=True, extra="allow")
    seeds: Seeds | None = None


class StudyFile(_Table):
    """docs/studies.md explains each key."""

    title: str = ""
    recipe: str | None = None
    seeds: Seeds = [0, 1, 2]
    baseline: str | None = None
    factors: tuple[str, str] | None = None
    transfer: bool = False
    keep_models: bool = True
    settings: dict[str, Any] = {}
    profile: Profiling | Literal[False] = Profiling()
    datasets: dict[str, Data] = Field(min_length=1)
    variants: dict[str, dict[str, Any]] = Field(min_length=1)
    cpu: Smaller = Smaller()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.baseline is not None and self.baseline not in self.variants:
            raise ValueError(f"the baseline {self.baseline!r} is not one of the variants")
        if unknown := set(self.factors or ()) - Recipe.model_fields.keys():
            raise ValueError(f"the factor {min(unknown)!r} is not a key of a recipe")
        if not any(data.train for data in self.datasets.values()):
            raise ValueError("no dataset is trained on")
        if any(len(set(seeds)) < len(seeds) for seeds in (self.seeds, self.cpu.seeds or ())):
            raise ValueError("a seed is listed twice")
        if len(self.seeds) * len(self.datasets) * len(self.variants) > MAX_RUNS:
            raise ValueError(f"it has over {MAX_RUNS:,} runs")
        return self


@dataclass(frozen=True)
class Variant:
    name: str
    recipe: Recipe | None
    predictions: dict[str, Path]
    """By dataset, for a variant that was trained elsewhere."""


@dataclass(frozen=True)
class Study:
    title: str
    file: StudyFile
    scale: Scale | None
    variants: list[Variant]
    """The baseline first."""
    seeds: list[int]
    data_root: Path


def study_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def folder_names(names: list[str]) -> dict[str, str]:
    """Safe on any file system, and told apart even where it ignores case."""
    found: dict[str, str] = {}
    for name in names:
        folder = re.sub(r"[^\w+]+", "-", name.casefold()).strip("-")[:60] or "unnamed"
        while folder in found.values():
            folder += "_"
        found[name] = folder
    return found


def _variant(name: str, file: StudyFile, scale: Scale | None, folder: Path) -> Variant:
    own = dict(file.variants[name])
    if (given := own.pop("predictions", None)) is not None:
        if isinstance(given, str) and len(file.datasets) == 1:
            given = dict.fromkeys(file.datasets, given)
        named = isinstance(given, dict) and given.keys() <= file.datasets.keys()
        if own or not named or not all(isinstance(path, str) for path in given.values()):
            raise MansardError("give only predictions, as a path for each dataset by its name.")
        return Variant(name, None, {key: folder / Path(p).expanduser() for key, p in given.items()})

    if (base := own.pop("recipe", file.recipe)) is None:
        raise MansardError("it needs a recipe, of its own or at the top of the file.")
    recipe = load_recipe(base if base in recipe_names() else folder / str(base))
    settings = recipe.model_dump(exclude_unset=True) | file.settings
    if scale:
        smaller = file.cpu.model_extra or {} if scale == "cpu" else {}
        settings = scaled_down(checked_recipe(settings | own, folder), scale) | smaller
    return Variant(name, checked_recipe(settings | own, folder), {})


def load_study(name: str | Path, scale: Scale | None, data_root: Path | None) -> Study:
    """A built-in study by name, or a TOML file. Its paths are from its own folder."""
    built_in = name in study_names()
    path = BUILT_IN / f"{name}.toml" if built_in else Path(name)
    if not path.is_file():
        raise MansardError(
            f"{name} is not a study. Give a TOML file, or one of: {', '.join(study_names())}."
        )
    try:
        file = StudyFile.model_validate(read_toml(path, MAX_BYTES))
    except ValidationError as error:
        raise MansardError(
            f"{path}: {first_fault(error)}. docs/studies.md lists a study's keys."
        ) from error
    variants = []
    for variant in sorted(file.variants, key=lambda variant: variant != file.baseline):
        try:
            variants.append(_variant(variant, file, scale, path.parent))
        except MansardError as error:
            raise MansardError(f"{path}, variant {variant!r}: {error}") from error

    seeds = file.seeds
    if scale == "cpu":
        seeds = file.cpu.seeds or seeds[:3]
    elif scale == "tiny":
        quick = {"keep_models": False, "profile": file.profile and Profiling(warmup=0, runs=1)}
        file, seeds = file.model_copy(update=quick), seeds[:1]
    root = data_root or (Path() if built_in else path.parent)
    return Study(file.title or path.stem, file, scale, variants, seeds, root)
