"""MANet, the multi-attention network for remote sensing (Li and others, 2021)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mansard.networks.contract import Network, Outputs
from mansard.networks.layers import conv_norm_relu

LAST_WIDTH = 32


class DualAttention(nn.Module):
    """Kernel attention over places, at a cost linear in them, beside attention over channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(width // 8, 1)
        self.query, self.key = nn.Conv2d(width, narrow, 1), nn.Conv2d(width, narrow, 1)
        self.value = nn.Conv2d(width, width, 1)
        self.gains = nn.Parameter(torch.zeros(2))

    def forward(self, features: Tensor) -> Tensor:
        queries, keys = (
            functional.softplus(f(features)).flatten(2) for f in (self.query, self.key)
        )
        total = (queries * keys.sum(2, keepdim=True)).sum(1, keepdim=True) + 1e-6
        by_place = self.value(features).flatten(2) @ keys.mT @ queries / total
        flat = features.flatten(2)
        by_channel = (-flat @ flat.mT).softmax(2) @ flat
        attended: Tensor = self.gains[0] * by_place + self.gains[1] * by_channel
        return features + attended.reshape(features.shape)


def _doubling(inputs: int, outputs: int) -> nn.Sequential:
    narrow = max(inputs // 4, 8)
    return nn.Sequential(
        conv_norm_relu(inputs, narrow),
        nn.ConvTranspose2d(narrow, narrow, 3, 2, 1, output_padding=1, bias=False),
        nn.BatchNorm2d(narrow),
        nn.ReLU(inplace=True),
        conv_norm_relu(narrow, outputs),
    )


class MaNet(Network):
    def __init__(
        self,
        classes: int,
        *,
        backbone: str | dict[str, Any] = "timm/resnet50.a1_in1k",
        pretrained: bool = False,
        lgfe: int = 0,
    ) -> None:
        super().__init__(backbone, pretrained, lgfe)
        self.attention = nn.ModuleList(map(DualAttention, self.widths))
        self.up = nn.ModuleList(map(_doubling, self.widths, [self.widths[0], *self.widths]))
        self.last = nn.Sequential(
            nn.ConvTranspose2d(self.widths[0], LAST_WIDTH, 4, 2, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(LAST_WIDTH, LAST_WIDTH, 3, padding=1),
            nn.ReLU(inplace=True),
        )
        self.classifier = nn.Conv2d(LAST_WIDTH, classes, 3, padding=1)

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        features = self.up[-1](self.attention[-1](levels[-1]))
        for index in reversed(range(len(levels) - 1)):
            features = self.up[index](features + self.attention[index](levels[index]))
        features = self.last(features)
        return Outputs(features, self.classifier(features))
