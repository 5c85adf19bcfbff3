"""DLEF: deep layered enhanced fusion (C_ASegformer, section 2.3)."""

import torch
from torch import Tensor, nn

from mansard.networks.attentions import ATTENTIONS
from mansard.networks.layers import conv_norm_relu, dilated_depthwise

DILATIONS = (2, 4, 8)


class Dlef(nn.Module):
    """Five receptive fields of one level, fused and attended to. Keeps (N, C, H, W)."""

    def __init__(self, width: int, attention: str = "ta") -> None:
        super().__init__()
        self.branches = nn.ModuleList([conv_norm_relu(width, width)])
        self.branches.extend(
            nn.Sequential(dilated_depthwise(width, dilation), conv_norm_relu(width, width))
            for dilation in DILATIONS
        )
        # No batch norm here: it would see one value for each image of the batch.
        self.image_pool = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, width, 1), nn.ReLU(inplace=True)
        )
        self.fuse = conv_norm_relu(width * (len(self.branches) + 1), width)
        self.attention = ATTENTIONS[attention](width)

    def forward(self, features: Tensor) -> Tensor:
        fields = [branch(features) for branch in self.branches]
        fields.append(self.image_pool(features).expand_as(features))
        attended: Tensor = self.attention(self.fuse(torch.cat(fields, dim=1)))
        return features + attended
