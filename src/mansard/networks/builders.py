"""The one way to build a network."""

import inspect
from collections.abc import Callable
from functools import partial

from mansard.errors import MansardError
from mansard.models.card import EXTERNAL, Architecture
from mansard.networks import classic
from mansard.networks.c_asegformer import CASegformer
from mansard.networks.contract import Network
from mansard.networks.lean_unet import LeanUNet
from mansard.networks.manet import MaNet
from mansard.networks.mask2former import Mask2Former
from mansard.networks.quick import Quick

BUILDERS: dict[str, Callable[..., Network]] = {
    "c-asegformer": CASegformer,
    "segformer": partial(CASegformer, dlef=False, mdc=False),
    "hg-mask2former": partial(Mask2Former, lgfe=1),
    "mask2former": Mask2Former,
    "quick": Quick,
    "lean-unet": LeanUNet,
    "fcn": classic.Fcn,
    "pspnet": classic.PspNet,
    "deeplabv3plus": classic.DeepLabV3Plus,
    "upernet": classic.UperNet,
    "unet": classic.UNet,
    "attention-unet": partial(classic.UNet, gated=True),
    "hrnet": classic.HrNet,
    "manet": MaNet,
}


def build_network(architecture: Architecture, classes: int, pretrained: bool = False) -> Network:
    """`pretrained` fetches the backbone's published weights, where it has some."""
    if architecture.name == EXTERNAL:
        raise MansardError(
            "That model is a user's own network, which runs from its ONNX file alone: it cannot be "
            "trained further, explained or profiled. Use the recipe that names its builder."
        )
    if architecture.name not in BUILDERS:
        raise MansardError(
            f"Unknown network {architecture.name!r}. Choose from: {', '.join(BUILDERS)}."
        )
    builder = BUILDERS[architecture.name]
    if foreign := architecture.options.keys() - inspect.signature(builder).parameters:
        raise MansardError(f"The network {architecture.name} has no setting {min(foreign)}.")
    return builder(classes, pretrained=pretrained, **architecture.options)
