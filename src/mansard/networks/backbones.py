"""Encoders that give four feature maps, at strides 4, 8, 16 and 32."""

import logging
from typing import Any

from torch import nn

from mansard.errors import MansardError
from mansard.networks.mit import SIZES, MitSize, MixTransformer

STRIDES = [4, 8, 16, 32]
TIMM_PREFIX = "timm/"


def build_backbone(name: str | dict[str, Any], pretrained: bool) -> tuple[nn.Module, list[int]]:
    """The encoder and its four widths, from a name or from the fields of a `MitSize`.

    `pretrained` fetches a timm encoder's ImageNet weights.
    """
    if isinstance(name, dict) or name in SIZES:
        size = MitSize(**name) if isinstance(name, dict) else SIZES[name]
        return MixTransformer(size), list(size.widths)

    import timm

    architecture = name.removeprefix(TIMM_PREFIX)
    # The registry check also keeps a model folder from naming a hub repository to fetch.
    if ":" in name or not name.startswith(TIMM_PREFIX) or not timm.is_model(architecture):
        raise MansardError(
            f"Unknown backbone {name!r}. Use mit-b0 to mit-b5, or a timm model such as "
            "timm/resnet18.a1_in1k."
        )
    # timm warns that the classifier's weights go unused, which is the point of a backbone.
    logging.getLogger("timm").setLevel(logging.ERROR)
    try:
        encoder: Any = timm.create_model(
            architecture, pretrained=pretrained, features_only=True, out_indices=(-4, -3, -2, -1)
        )
    except (OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise MansardError(f"Cannot load the backbone {name}: {reason}") from error
    channels_last = getattr(encoder, "output_fmt", None) == "NHWC"
    if encoder.feature_info.reduction() != STRIDES or channels_last:
        raise MansardError(
            f"The backbone {name} does not give NCHW features at strides {STRIDES}. "
            "Use a convolutional one, such as timm/resnet18.a1_in1k."
        )
    return encoder, list(encoder.feature_info.channels())
