"""Shrinking any recipe to suit a laptop, or to try a study file in seconds."""

from typing import Any, Literal

from mansard.training.recipe import Recipe, load_recipe

Scale = Literal["cpu", "tiny"]

# What a variant is, as against how large it is and how long it trains.
IDENTITY = {
    "network",
    "lgfe",
    "dlef",
    "mdc",
    "attention",
    "detail",
    "seams",
    "cdcc_weight",
    "metres_per_pixel",
}
WITHOUT_WIDTH = ("hrnet", "manet", "quick")

_SCHEDULE: dict[str, Any] = {"steps": 1500, "validations": 4}
_UPRIGHT: dict[str, Any] = {"short_side": 320, "window": 448, "crop": 256, "batch": 4}
_TINY: dict[str, Any] = {
    "pretrained": False,
    "steps": 2,
    "crop": 64,
    "short_side": 64,
    "window": 64,
    "overlap": 0,
    "mixed_precision": False,
}


def _backbone(network: str, scale: Scale) -> str:
    if network == "hrnet":
        return "timm/hrnet_w18_small.ms_in1k"
    if scale == "tiny":
        return "dinov2-s" if network == "quick" else "timm/test_resnet"
    if "mask2former" in network or network == "quick":
        return "dinov2-s"
    return (
        "timm/mobilenetv3_large_100.ra_in1k" if "segformer" in network else "timm/resnet18.a1_in1k"
    )


def scaled_down(recipe: Recipe, scale: Scale) -> dict[str, Any]:
    network = recipe.architecture.name
    has_queries = "mask2former" in network
    if scale == "tiny":
        queries = {"queries": 8, "pixel_layers": 1, "query_layers": 1, "points": 64}
        settings = _TINY | {"width": 32} | (queries if has_queries else {})
    else:
        frozen = has_queries or network == "quick"
        laptop = "hg-mask2former-cpu" if has_queries else "quick" if frozen else "c-asegformer-cpu"
        settings = load_recipe(laptop).model_dump(exclude_unset=True, exclude=IDENTITY) | _SCHEDULE
        if frozen:
            settings |= _UPRIGHT | {"cache": 400, "steps": 600}
    settings["backbone"] = _backbone(network, scale)
    if network in WITHOUT_WIDTH or recipe.builder:
        settings.pop("width", None)
    return settings | recipe.model_dump(include=IDENTITY, exclude_unset=True)
