"""The networks that the papers compare with, on decoders from well-kept libraries."""

from typing import Any

import torch
from torch import Tensor, nn

from mansard.errors import MansardError
from mansard.networks.contract import Network, Outputs
from mansard.networks.layers import conv_norm_relu, resize_like

RESNET = "timm/resnet50.a1_in1k"
DROPOUT = 0.1
Backbone = str | dict[str, Any]


class _Classic(Network):
    def classify(self, features: Tensor, images: Tensor) -> Outputs:
        dropped = torch.dropout(features, DROPOUT, self.training)
        return self.read_out(dropped, images)._replace(features=features)


class Fcn(_Classic):
    """Long and others, 2015, on a dilated backbone as it is now built."""

    def __init__(
        self,
        classes: int,
        *,
        backbone: Backbone = RESNET,
        pretrained: bool = False,
        lgfe: int = 0,
        width: int = 512,
    ) -> None:
        super().__init__(backbone, pretrained, lgfe, reads=(3,), output_stride=8)
        self.head = nn.Sequential(
            conv_norm_relu(self.widths[0], width, 3), conv_norm_relu(width, width, 3)
        )
        self.classifier = nn.Conv2d(width, classes, 1)

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        return self.classify(self.head(levels[0]), images)


class PspNet(_Classic):
    """Zhao and others, 2017."""

    exports_any_size, least_batch = False, 2

    def __init__(
        self,
        classes: int,
        *,
        backbone: Backbone = RESNET,
        pretrained: bool = False,
        lgfe: int = 0,
        width: int = 512,
    ) -> None:
        from segmentation_models_pytorch.decoders.upernet.decoder import PSPModule

        super().__init__(backbone, pretrained, lgfe, reads=(3,), output_stride=8)
        self.head = PSPModule(self.widths[0], width)
        self.classifier = nn.Conv2d(width, classes, 1)

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        return self.classify(self.head(levels[0]), images)


class DeepLabV3Plus(_Classic):
    """Chen and others, 2018. LGFE goes on the two levels that its head reads."""

    least_batch = 2

    def __init__(
        self,
        classes: int,
        *,
        backbone: Backbone = RESNET,
        pretrained: bool = False,
        lgfe: int = 0,
        width: int = 256,
    ) -> None:
        from segmentation_models_pytorch.decoders.deeplabv3.decoder import DeepLabV3PlusDecoder

        super().__init__(backbone, pretrained, lgfe, reads=(0, 3), output_stride=16)
        self.head = DeepLabV3PlusDecoder(
            [0, 0, *self.widths], 5, width, (6, 12, 18), 16, True, DROPOUT
        )
        self.classifier = nn.Conv2d(width, classes, 1)

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        return self.classify(self.head([images, images, *levels]), images)


class UperNet(_Classic):
    """Xiao and others, 2018."""

    exports_any_size, least_batch = False, 2

    def __init__(
        self,
        classes: int,
        *,
        backbone: Backbone = "swin-t",
        pretrained: bool = False,
        lgfe: int = 0,
        width: int = 512,
    ) -> None:
        from segmentation_models_pytorch.decoders.upernet.decoder import UPerNetDecoder

        super().__init__(backbone, pretrained, lgfe)
        self.head = UPerNetDecoder([0, 0, *self.widths], 5, width)
        self.classifier = nn.Conv2d(width, classes, 1)

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        return self.classify(self.head([images, images, *levels]), images)


class HrNet(_Classic):
    """HRNetV2 (Wang and others, 2020): all four branches, side by side at the finest."""

    def __init__(
        self,
        classes: int,
        *,
        backbone: Backbone = "timm/hrnet_w18.ms_aug_in1k",
        pretrained: bool = False,
        lgfe: int = 0,
    ) -> None:
        if "hrnet" not in str(backbone):
            raise MansardError(f"The hrnet network needs one of timm's HRNets, not {backbone}.")
        super().__init__(backbone, pretrained, lgfe, feature_location="")
        self.head = conv_norm_relu(sum(self.widths), sum(self.widths))
        self.classifier = nn.Conv2d(sum(self.widths), classes, 1)

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        stack = torch.cat([resize_like(level, levels[0]) for level in levels], 1)
        return self.classify(self.head(stack), images)


class AttentionGate(nn.Module):
    """Oktay and others, 2018: the coarser map says which parts of a skip to let through."""

    def __init__(self, skip: int, coarse: int) -> None:
        super().__init__()
        hidden = max(skip // 2, 1)
        self.skip, self.coarse = nn.Conv2d(skip, hidden, 1), nn.Conv2d(coarse, hidden, 1)
        self.gate = nn.Sequential(
            nn.ReLU(), nn.Conv2d(hidden, 1, 1), nn.BatchNorm2d(1), nn.Sigmoid()
        )

    def forward(self, skip: Tensor, coarse: Tensor) -> Tensor:
        gated: Tensor = skip * self.gate(self.skip(skip) + resize_like(self.coarse(coarse), skip))
        return gated


class UNet(_Classic):
    """Ronneberger and others, 2015, on a convolutional backbone whose stem is a fifth skip."""

    def __init__(
        self,
        classes: int,
        *,
        backbone: Backbone = RESNET,
        pretrained: bool = False,
        lgfe: int = 0,
        width: int = 256,
        gated: bool = False,
    ) -> None:
        from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoderBlock

        super().__init__(
            backbone, pretrained, lgfe, reads=range(5), out_indices=(-5, -4, -3, -2, -1)
        )
        outputs = [max(width >> step, 8) for step in range(5)]
        inputs, skips = [self.widths[-1], *outputs[:-1]], [*self.widths[-2::-1], 0]
        self.blocks = nn.ModuleList(map(UnetDecoderBlock, inputs, skips, outputs))
        self.gates = nn.ModuleList(map(AttentionGate, skips[:-1], inputs) if gated else ())
        self.classifier = nn.Conv2d(outputs[-1], classes, 1)

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        features, *skips = levels[::-1]
        for index, skip in enumerate(skips):
            passed = self.gates[index](skip, features) if self.gates else skip
            features = self.blocks[index](features, *skip.shape[2:], passed)
        features = self.blocks[-1](features, *images.shape[2:])
        return Outputs(features, self.classifier(features))
