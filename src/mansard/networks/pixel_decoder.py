"""Mask2Former's pixel decoder."""

import math

import torch
from torch import Tensor, nn

from mansard.networks.deformable import DeformableAttention, Sites
from mansard.networks.layers import Mlp, resize_like

LEVELS = 3
GROUPS = 32
TEMPERATURE = 10_000


def sine_positions(level: Tensor) -> Tensor:
    """For a map (N, C, H, W), the code of each place (H × W, C): half for y, and half for x."""
    _, channels, height, width = level.shape
    exponents = torch.arange(channels // 4, device=level.device) / (channels // 4)

    def along(length: int) -> Tensor:
        turns = torch.arange(1, length + 1, device=level.device) / (length + 1e-6)
        angles = (2 * math.pi * turns)[:, None] / TEMPERATURE**exponents
        return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)

    return torch.cat([along(height).repeat_interleave(width, 0), along(width).repeat(height, 1)], 1)


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.attention = DeformableAttention(width, heads, LEVELS)
        self.attention_norm = nn.LayerNorm(width)
        self.ffn = Mlp(width, hidden, nn.ReLU(inplace=True))
        self.ffn_norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, positions: Tensor, sites: Sites) -> Tensor:
        tokens = self.attention_norm(tokens + self.attention(tokens, positions, sites))
        mixed: Tensor = self.ffn_norm(tokens + self.ffn(tokens))
        return mixed


def _normed(inputs: int, outputs: int, kernel: int, bias: bool) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)
    return nn.Sequential(convolution, nn.GroupNorm(GROUPS, outputs))


class PixelDecoder(nn.Module):
    """Four levels to `mask_features` at stride 4, and memories at strides 32, 16 and 8."""

    def __init__(self, inputs: list[int], width: int, heads: int, layers: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.ModuleList(_normed(level, width, 1, bias=True) for level in inputs[:0:-1])
        self.level_codes = nn.Parameter(torch.randn(LEVELS, width))
        self.layers = nn.ModuleList(EncoderLayer(width, heads, hidden) for _ in range(layers))
        self.lateral = _normed(inputs[0], width, 1, bias=False)
        self.smooth = _normed(width, width, 3, bias=False)
        self.mask_projection = nn.Conv2d(width, width, 1)

    def forward(self, levels: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        maps = [project(level) for project, level in zip(self.project, levels[:0:-1], strict=True)]
        shapes = [(level.shape[2], level.shape[3]) for level in maps]
        sites = Sites(shapes, self.heads, maps[0].device)
        positions = torch.cat([sine_positions(m) + self.level_codes[i] for i, m in enumerate(maps)])
        tokens = torch.cat([level.flatten(2).mT for level in maps], 1)
        for layer in self.layers:
            tokens = layer(tokens, positions, sites)

        parts = tokens.split([height * width for height, width in shapes], 1)
        memories = [
            torch.unflatten(part, 1, shape).permute(0, 3, 1, 2)
            for part, shape in zip(parts, shapes, strict=True)
        ]
        finest = self.lateral(levels[0])
        smoothed = self.smooth(finest + resize_like(memories[-1], finest)).relu()
        return self.mask_projection(smoothed), memories
