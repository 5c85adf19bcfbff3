"""Encoders. Each gives feature maps at strides 4, 8, 16 and 32, or one map at stride 16."""

import logging
from typing import Any

from torch import nn

from mansard.errors import MansardError
from mansard.networks import dinov2, mit, published, swin

STRIDES = [4, 8, 16, 32]
TIMM_PREFIX = "timm/"


def build_backbone(
    name: str | dict[str, Any], pretrained: bool, **options: Any
) -> tuple[nn.Module, list[int]]:
    """The encoder and its maps' widths, from a name or from the fields of a size.

    `pretrained` fetches its published weights, where it has some. `options` are timm's.
    """
    if options and not str(name).startswith(TIMM_PREFIX):
        raise MansardError(
            f"This network needs a backbone such as timm/resnet50.a1_in1k, not {name}."
        )
    if isinstance(name, dict) and "window" in name:
        sized = swin.Swin(swin.SwinSize(**name))
        return sized, sized.widths
    if isinstance(name, dict) or name in mit.SIZES:
        size = mit.MitSize(**name) if isinstance(name, dict) else mit.SIZES[name]
        return mit.MixTransformer(size), list(size.widths)
    if name not in published.BACKBONES:
        return _from_timm(name, pretrained, options)

    is_swin = name in swin.SIZES
    encoder = swin.Swin(swin.SIZES[name]) if is_swin else dinov2.Dinov2(dinov2.SIZES[name])
    if pretrained:
        source = published.BACKBONES[name]
        weights = published.published_weights(
            source, published.SWIN if is_swin else published.DINOV2
        )
        # An ImageNet Swin has a norm for its last level only.
        missing = encoder.load_state_dict(weights, strict=False).missing_keys
        if any(not key.startswith("norms.") for key in missing):
            raise MansardError(f"Cannot load the backbone {source}: it lacks {missing[0]}.")
    return encoder, encoder.widths


def _from_timm(name: str, pretrained: bool, options: dict[str, Any]) -> tuple[nn.Module, list[int]]:
    import timm

    architecture = name.removeprefix(TIMM_PREFIX)
    # The registry check also keeps a model folder from naming a hub repository to fetch.
    if ":" in name or not name.startswith(TIMM_PREFIX) or not timm.is_model(architecture):
        raise MansardError(
            f"Unknown backbone {name!r}. Use mit-b0 to mit-b5, {', '.join(published.BACKBONES)}, "
            "or a timm model such as timm/resnet18.a1_in1k."
        )
    # timm warns that the classifier's weights go unused, which is the point of a backbone.
    logging.getLogger("timm").setLevel(logging.ERROR)
    options = {"out_indices": (-4, -3, -2, -1)} | options
    try:
        encoder: Any = timm.create_model(
            architecture,
            pretrained=pretrained,
            features_only=True,
            **options,
        )
    except (OSError, RuntimeError, TypeError, IndexError, AssertionError) as error:
        reason = str(error).partition("\n")[0]
        raise MansardError(f"Cannot load the backbone {name}: {reason}") from error
    channels_last = getattr(encoder, "output_fmt", None) == "NHWC"
    strides = [min(stride, options.get("output_stride", stride)) for stride in STRIDES]
    if encoder.feature_info.reduction()[-4:] != strides or channels_last:
        raise MansardError(
            f"The backbone {name} does not give NCHW features at strides {strides}. "
            "Use a convolutional one, such as timm/resnet18.a1_in1k."
        )
    for path, module in list(encoder.named_modules()):
        # A dilated ResNet-D has these, which OpenVINO computes wrongly. This is the same function.
        if type(module).__name__ == "AvgPool2dSame" and module.stride == (1, 1):
            encoder.set_submodule(
                path, nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.AvgPool2d(2, 1))
            )
    return encoder, list(encoder.feature_info.channels())
