"""The network that a run starts from."""

from safetensors.torch import load_file

from mansard.classes import ids_by_key, name_key
from mansard.errors import MansardError
from mansard.models.card import Card
from mansard.models.folder import WEIGHTS, Model
from mansard.networks.builders import build_network
from mansard.networks.contract import Network
from mansard.networks.external import build_external
from mansard.runtimes.pytorch import network_of


def starting_network(
    card: Card, start: Model | None, pretrained: bool, builder: str | None = None
) -> Network:
    """A new network, with every weight of `start` that fits. Classes are matched by name."""
    if builder:
        return build_external(builder, len(card.classes))
    network = build_network(card.architecture, len(card.classes), pretrained and start is None)
    if start is None:
        return network

    # An imported encoder has no head, so it cannot be loaded as a whole network.
    source = load_file(start.folder / WEIGHTS) if start.imported else network_of(start).state_dict()
    target = network.state_dict()
    names = ids_by_key(start.card.classes)
    for key, tensor in target.items():
        given = source.get(key)
        if key.startswith("classifier."):
            if given is not None and given.shape[1:] == tensor.shape[1:]:
                if len(tensor) > len(card.classes) and len(given) > len(start.card.classes):
                    tensor[-1] = given[-1]  # Mask2Former's "no object"
                for entry in card.classes:
                    if name_key(entry.name) in names:
                        tensor[entry.id] = given[names[name_key(entry.name)]]
        elif given is not None and given.shape == tensor.shape:
            tensor.copy_(given)
        elif key.startswith("backbone."):
            raise MansardError(
                f"{start.name} has another backbone than the recipe's. "
                "Leave out --recipe to keep its network, or name its backbone in the recipe."
            )
    return network
