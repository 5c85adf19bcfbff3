"""The one way to build a network."""

import inspect
from collections.abc import Callable
from functools import partial

from mansard.errors import MansardError
from mansard.models.card import Architecture
from mansard.networks.c_asegformer import CASegformer
from mansard.networks.contract import Network
from mansard.networks.mask2former import Mask2Former
from mansard.networks.quick import Quick

BUILDERS: dict[str, Callable[..., Network]] = {
    "c-asegformer": CASegformer,
    "segformer": partial(CASegformer, dlef=False, mdc=False),
    "hg-mask2former": partial(Mask2Former, lgfe=1),
    "mask2former": Mask2Former,
    "quick": Quick,
}


def build_network(architecture: Architecture, classes: int, pretrained: bool = False) -> Network:
    """`pretrained` fetches the backbone's published weights, where it has some."""
    if architecture.name not in BUILDERS:
        raise MansardError(
            f"Unknown network {architecture.name!r}. Choose from: {', '.join(BUILDERS)}."
        )
    builder = BUILDERS[architecture.name]
    if foreign := architecture.options.keys() - inspect.signature(builder).parameters:
        raise MansardError(f"The network {architecture.name} has no setting {min(foreign)}.")
    return builder(classes, pretrained=pretrained, **architecture.options)
