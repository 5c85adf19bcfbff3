"""MiT, the Mix Transformer encoder of SegFormer (Xie and others, 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from mansard.networks.layers import drop_path

DROP_PATH = 0.1


@dataclass(frozen=True)
class MitSize:
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    heads: tuple[int, ...] = (1, 2, 5, 8)
    reductions: tuple[int, ...] = (8, 4, 2, 1)
    mlp_ratios: tuple[int, ...] = (4, 4, 4, 4)


_WIDE = (64, 128, 320, 512)
SIZES = {
    "mit-b0": MitSize((32, 64, 160, 256), (2, 2, 2, 2)),
    "mit-b1": MitSize(_WIDE, (2, 2, 2, 2)),
    "mit-b2": MitSize(_WIDE, (3, 4, 6, 3)),
    "mit-b3": MitSize(_WIDE, (3, 4, 18, 3)),
    "mit-b4": MitSize(_WIDE, (3, 8, 27, 3)),
    "mit-b5": MitSize(_WIDE, (3, 6, 40, 3)),
}


def _convolve(convolution: nn.Module, tokens: Tensor) -> Tensor:
    """Apply a convolution to tokens laid out as (N, H, W, C)."""
    convolved: Tensor = convolution(tokens.permute(0, 3, 1, 2))
    return convolved.permute(0, 2, 3, 1)


class EfficientAttention(nn.Module):
    """Equation 1, with keys and values taken from a grid `reduction` times coarser."""

    def __init__(self, width: int, heads: int, reduction: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.reduce = nn.Conv2d(width, width, reduction, reduction) if reduction > 1 else None
        self.reduce_norm = nn.LayerNorm(width) if reduction > 1 else nn.Identity()

    def _by_head(self, tokens: Tensor) -> Tensor:
        return torch.unflatten(tokens.flatten(1, 2), 2, (self.heads, -1)).transpose(1, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        context = tokens
        if self.reduce is not None:
            context = self.reduce_norm(_convolve(self.reduce, tokens))
        attended = functional.scaled_dot_product_attention(
            self._by_head(self.query(tokens)),
            self._by_head(self.key(context)),
            self._by_head(self.value(context)),
        )
        mixed: Tensor = self.output(attended.transpose(1, 2).reshape(tokens.shape))
        return mixed


class MixFfn(nn.Module):
    """Equation 2, without its residual."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.expand = nn.Linear(width, hidden)
        self.depthwise = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)
        self.contract = nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = functional.gelu(_convolve(self.depthwise, self.expand(tokens)))
        mixed: Tensor = self.contract(hidden)
        return mixed


class Block(nn.Module):
    def __init__(self, size: MitSize, level: int, drop_rate: float) -> None:
        super().__init__()
        width = size.widths[level]
        self.drop_rate = drop_rate
        self.attention_norm = nn.LayerNorm(width)
        self.attention = EfficientAttention(width, size.heads[level], size.reductions[level])
        self.ffn_norm = nn.LayerNorm(width)
        self.ffn = MixFfn(width, width * size.mlp_ratios[level])

    def forward(self, tokens: Tensor) -> Tensor:
        rate = self.drop_rate * self.training
        tokens = tokens + drop_path(self.attention(self.attention_norm(tokens)), rate)
        return tokens + drop_path(self.ffn(self.ffn_norm(tokens)), rate)


class Stage(nn.Module):
    def __init__(self, size: MitSize, level: int, drop_paths: list[float]) -> None:
        super().__init__()
        inputs, width = (3, *size.widths)[level : level + 2]
        patch, stride = (7, 4) if level == 0 else (3, 2)
        self.embed = nn.Conv2d(inputs, width, patch, stride, patch // 2)
        self.embed_norm = nn.LayerNorm(width)
        self.blocks = nn.Sequential(*(Block(size, level, rate) for rate in drop_paths))
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor) -> Tensor:
        tokens = self.embed_norm(self.embed(features).permute(0, 2, 3, 1))
        encoded: Tensor = self.norm(self.blocks(tokens))
        return encoded.permute(0, 3, 1, 2)


class MixTransformer(nn.Module):
    """Images (N, 3, H, W) to four feature maps at strides 4, 8, 16 and 32."""

    def __init__(self, size: MitSize) -> None:
        super().__init__()
        rates = torch.linspace(0, DROP_PATH, sum(size.depths)).split(list(size.depths))
        self.stages = nn.ModuleList(
            Stage(size, level, rates[level].tolist()) for level in range(len(size.widths))
        )
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.trunc_normal_(module.weight, std=0.02)
                nn.init.zeros_(module.bias)

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = [images]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]
