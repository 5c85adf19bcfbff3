"""`mansard profile`."""

from dataclasses import asdict, dataclass
from pathlib import Path

from mansard.api.arguments import AnyPath, as_name
from mansard.classes import BUILDINGS
from mansard.datasets.rules import load_rules
from mansard.errors import MansardError, require_train_extra
from mansard.models.card import Card
from mansard.models.folder import find_folder
from mansard.runtimes.loading import Device, choose_device, load_predictor, open_model
from mansard.runtimes.predictor import Predictor
from mansard.studies.cost import Cost
from mansard.tiling import check_windows
from mansard.training.recipe import load_recipe, recipe_names


@dataclass(frozen=True)
class Profile(Cost):
    name: str


def profile(
    model: AnyPath,
    *,
    size: int | None = None,
    warmup: int = 3,
    runs: int = 20,
    device: Device = "auto",
) -> Profile:
    """Measure a model in the runtime that would run it, or a recipe's network in PyTorch.

    `size` is by default a model's window, or 512 for a recipe.
    """
    require_train_extra("Profiling")
    if runs < 1 or warmup < 0:
        raise MansardError("--runs must be 1 or more, and --warmup 0 or more.")
    from mansard.runtimes.pytorch import TorchPredictor, network_of
    from mansard.studies.profiling import cost_of
    from mansard.training.starting import starting_network

    name, chosen = as_name(model), choose_device(device)
    if not find_folder(name) and (name in recipe_names() or Path(name).suffix.lower() == ".toml"):
        opened = None
        recipe = load_recipe(name)
        architecture = recipe.architecture
        # Each paper's figures are for its own classes.
        classes = (
            load_rules("heritage").legend().classes
            if "mask2former" in architecture.name
            else BUILDINGS
        )
        card = Card(architecture=architecture, classes=classes)
        network = starting_network(card, None, False, recipe.builder)
    else:
        opened = open_model(name)
        card, network = opened.card, network_of(opened)

    size = size or card.window
    check_windows(size, 0)

    def load() -> Predictor:
        if opened:
            return load_predictor(opened, chosen, size, streams=1)
        return TorchPredictor(network, card, chosen)

    cost = cost_of(network, load, size, warmup, runs, chosen)
    return Profile(**asdict(cost), name=Path(name).name)
