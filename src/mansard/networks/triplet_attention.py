"""TA: triplet attention with a learnable angle (C_ASegformer, section 2.3)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

KERNEL = 7


class Gate(nn.Module):
    """Z-pool along one axis (equation 3), a 7×7 convolution over the other two, a sigmoid."""

    def __init__(self, axis: int, rotating: bool) -> None:
        super().__init__()
        self.axis = axis
        self.conv = nn.Conv2d(2, 1, KERNEL, bias=False)
        self.norm = nn.BatchNorm2d(1)
        self.angle = nn.Parameter(torch.zeros(1)) if rotating else None

    def kernel(self) -> Tensor:
        """The convolution's weights, turned by `angle` radians about their centre."""
        weight = self.conv.weight
        if self.angle is None:
            return weight
        steps = torch.linspace(-1, 1, KERNEL, device=weight.device, dtype=weight.dtype)
        y, x = torch.meshgrid(steps, steps, indexing="ij")
        cos, sin = self.angle.cos(), self.angle.sin()
        grid = torch.stack([cos * x - sin * y, sin * x + cos * y], dim=-1)
        return functional.grid_sample(weight, grid[None], align_corners=True)

    def fold(self) -> None:
        self.conv.weight = nn.Parameter(self.kernel().detach())
        self.angle = None

    def forward(self, features: Tensor) -> Tensor:
        pooled = torch.stack([features.amax(self.axis), features.mean(self.axis)], dim=1)
        response = functional.conv2d(pooled, self.kernel(), padding=KERNEL // 2)
        return torch.sigmoid(self.norm(response)).squeeze(1).unsqueeze(self.axis)


class TripletAttention(nn.Module):
    """(N, C, H, W) weighted by the mean of three parallel gates: H×W, C×W and C×H."""

    def __init__(self) -> None:
        super().__init__()
        self.height_width = Gate(axis=1, rotating=False)
        self.channel_width = Gate(axis=2, rotating=True)
        self.channel_height = Gate(axis=3, rotating=True)

    def forward(self, features: Tensor) -> Tensor:
        gates: Tensor = (
            self.height_width(features)
            + self.channel_width(features)
            + self.channel_height(features)
        )
        return features * gates / 3
