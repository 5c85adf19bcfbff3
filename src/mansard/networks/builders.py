"""The one way to build a network."""

from collections.abc import Callable
from functools import partial

from mansard.errors import MansardError
from mansard.models.card import Architecture
from mansard.networks.c_asegformer import CASegformer
from mansard.networks.contract import Network

BUILDERS: dict[str, Callable[..., Network]] = {
    "c-asegformer": CASegformer,
    "segformer": partial(CASegformer, dlef=False, mdc=False),
}


def build_network(architecture: Architecture, classes: int, pretrained: bool = False) -> Network:
    """`pretrained` fetches the backbone's published weights, where it has some."""
    if architecture.name not in BUILDERS:
        raise MansardError(
            f"Unknown network {architecture.name!r}. Choose from: {', '.join(BUILDERS)}."
        )
    return BUILDERS[architecture.name](classes, pretrained=pretrained, **architecture.options)
