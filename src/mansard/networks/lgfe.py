"""LGFE: local-global feature enhancement (Hg-Mask2Former++, section 3.2)."""

import math

import torch
from torch import Tensor, nn

REDUCTION = 16
LEAST_HIDDEN = 16
GROUPS = 32


class Lgfe(nn.Module):
    """Keeps (N, C, H, W). A new block is exactly the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        groups, hidden = math.gcd(GROUPS, width), max(width // REDUCTION, LEAST_HIDDEN)  # eq. 5
        self.local = nn.Sequential(  # eq. 3
            nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False),
            nn.GroupNorm(groups, width),
            nn.GELU(),
            nn.Conv2d(width, width, 1, bias=False),
            nn.GroupNorm(groups, width),
        )
        self.gate = nn.Sequential(  # eq. 4
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(width, hidden, 1, bias=False),
            nn.GELU(),
            nn.Conv2d(hidden, width, 1, bias=False),
            nn.Sigmoid(),
        )
        self.gamma = nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        enhanced: Tensor = features + self.local(features) * (
            self.gamma * self.gate(features)
        )  # eq. 6
        return enhanced
