"""DINOv2 (Oquab and others, 2023): a plain vision transformer, as a backbone."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from mansard.networks.layers import Attention, Mlp, drop_path

PATCH = 14
STRIDE = 16
TRAINED_GRID = 37
TAPS = 3
EPSILON = 1e-6
LAST_DROP_RATE = 0.15


@dataclass(frozen=True)
class VitSize:
    width: int
    depth: int
    heads: int


SIZES = {
    "dinov2-s": VitSize(384, 12, 6),
    "dinov2-b": VitSize(768, 12, 12),
    "dinov2-l": VitSize(1024, 24, 16),
}


def _bicubic(length: int, device: torch.device) -> Tensor:
    """Resizing one axis of the trained grid, as a matrix: OpenVINO folds a resize slowly."""
    identity = torch.eye(TRAINED_GRID, device=device)[None, None]
    return functional.interpolate(identity, (length, TRAINED_GRID), mode="bicubic")[0, 0]


class Block(nn.Module):
    def __init__(self, width: int, heads: int, drop_rate: float) -> None:
        super().__init__()
        self.drop_rate = drop_rate
        self.attention_norm = nn.LayerNorm(width, EPSILON)
        self.attention = Attention(width, heads)
        self.attention_scale = nn.Parameter(torch.ones(width))
        self.ffn_norm = nn.LayerNorm(width, EPSILON)
        self.ffn = Mlp(width, 4 * width, nn.GELU())
        self.ffn_scale = nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        normed, rate = self.attention_norm(tokens), self.drop_rate * self.training
        attended = self.attention(normed, normed, normed)
        tokens = tokens + drop_path(attended, rate) * self.attention_scale
        return tokens + drop_path(self.ffn(self.ffn_norm(tokens)), rate) * self.ffn_scale


class Dinov2(nn.Module):
    """Images (N, 3, H, W) to one map at stride 16, of three evenly spaced layers side by side."""

    def __init__(self, size: VitSize) -> None:
        super().__init__()
        self.widths = [TAPS * size.width]
        self.embed = nn.Conv2d(3, size.width, PATCH, PATCH)
        self.class_token = nn.Parameter(torch.zeros(1, 1, size.width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, 1 + TRAINED_GRID**2, size.width))
        self.blocks = nn.ModuleList(
            Block(size.width, size.heads, LAST_DROP_RATE * index / size.depth)
            for index in range(size.depth)
        )
        self.norm = nn.LayerNorm(size.width, EPSILON)

    def freeze(self, blocks: int) -> None:
        """All before that block, through which no gradient then has to pass."""
        for part in (self.embed, self.class_token, self.positions, self.blocks[:blocks].eval()):
            part.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        # Shrunk by an eighth, so that patches of 14 fall on the other networks' grid of 16.
        rows, columns = images.shape[2] // STRIDE, images.shape[3] // STRIDE
        shrunk = functional.interpolate(images, (rows * PATCH, columns * PATCH), mode="bilinear")
        trained = self.positions[0, 1:].T.reshape(-1, TRAINED_GRID, TRAINED_GRID)
        down, across = (_bicubic(length, images.device) for length in (rows, columns))
        patches = self.embed(shrunk) + down @ trained @ across.T
        first = (self.class_token + self.positions[:, :1]).expand(len(images), -1, -1)
        tokens, taps = torch.cat([first, patches.flatten(2).mT], 1), []
        for depth, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if depth * TAPS % len(self.blocks) == 0:
                taps.append(self.norm(tokens[:, 1:]))
        return [torch.unflatten(torch.cat(taps, 2), 1, (rows, columns)).permute(0, 3, 1, 2)]
