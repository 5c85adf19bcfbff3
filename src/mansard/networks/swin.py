"""The Swin Transformer (Liu and others, 2021), as a backbone."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from mansard.networks.layers import Mlp, drop_path

DROP_PATH = 0.3  # Mask2Former's
APART = -100.0  # added to the attention between tokens that a shift has wrapped together


@dataclass(frozen=True)
class SwinSize:
    width: int
    depths: tuple[int, ...]
    heads: tuple[int, ...]
    window: int


SIZES = {
    "swin-t": SwinSize(96, (2, 2, 6, 2), (3, 6, 12, 24), 7),
    "swin-s": SwinSize(96, (2, 2, 18, 2), (3, 6, 12, 24), 7),
    "swin-b": SwinSize(128, (2, 2, 18, 2), (4, 8, 16, 32), 12),
    "swin-l": SwinSize(192, (2, 2, 18, 2), (6, 12, 24, 48), 12),
}


class Windows:
    """Padding, shifting and cutting a grid of tokens, as one gather each way."""

    def __init__(
        self, height: int, width: int, side: int, shift: int, device: torch.device
    ) -> None:
        self.side = side
        rows, columns = (torch.arange(n + -n % side, device=device) for n in (height, width))

        def cut(grid: Tensor) -> Tensor:
            windows = grid.reshape(len(rows) // side, side, -1, side).transpose(1, 2)
            return windows.reshape(-1, side * side)

        y, x = (rows[:, None] + shift) % len(rows), (columns + shift) % len(columns)
        self.sources = cut(torch.where((y < height) & (x < width), y * width + x, height * width))
        """Each window's tokens. Padding is the token after the last."""
        y, x = (rows[:height, None] - shift) % len(rows), (columns[:width] - shift) % len(columns)
        window = y // side * (len(columns) // side) + x // side
        self.returns = ((window * side + y % side) * side + x % side).flatten()
        self.apart = None
        if shift:
            wrapped = cut(
                2 * (rows[:, None] >= len(rows) - shift) + (columns >= len(columns) - shift)
            )
            self.apart = APART * (wrapped[:, None, :, None] != wrapped[:, None, None, :])


class WindowAttention(nn.Module):
    def __init__(self, width: int, heads: int, side: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.offset_bias = nn.Parameter(torch.zeros((2 * side - 1) ** 2, heads))

    def _bias(self, windows: Windows) -> Tensor:
        side = windows.side
        steps = torch.arange(side, device=self.offset_bias.device)
        places = (steps[:, None] * (2 * side - 1) + steps).flatten()
        offsets = places[:, None] - places + 2 * side * (side - 1)
        # Not by indexing: OpenVINO leaves that unfolded, and then gets it wrong in a second stream.
        bias = functional.embedding(offsets, self.offset_bias).permute(2, 0, 1)[None]
        return bias if windows.apart is None else bias + windows.apart

    def forward(self, tokens: Tensor, windows: Windows) -> Tensor:
        count = len(tokens)

        def by_window(linear: nn.Linear) -> Tensor:
            # Padding is zeros, whose projection is the bias, so it joins afterwards.
            projected = linear(tokens)
            padded = torch.cat([projected, linear.bias.to(projected).expand(count, 1, -1)], 1)
            gathered = padded.index_select(1, windows.sources.flatten())
            return gathered.view(
                -1, windows.side**2, self.heads, tokens.shape[2] // self.heads
            ).transpose(1, 2)

        bias = self._bias(windows)
        attended = functional.scaled_dot_product_attention(
            by_window(self.query),
            by_window(self.key),
            by_window(self.value),
            bias if len(bias) == 1 or count == 1 else bias.repeat(count, 1, 1, 1),
        )
        flat = attended.transpose(1, 2).reshape(count, -1, tokens.shape[2])
        mixed: Tensor = self.output(flat.index_select(1, windows.returns))
        return mixed


class Block(nn.Module):
    def __init__(self, width: int, heads: int, side: int, drop_rate: float) -> None:
        super().__init__()
        self.drop_rate = drop_rate
        self.attention_norm = nn.LayerNorm(width)
        self.attention = WindowAttention(width, heads, side)
        self.ffn_norm = nn.LayerNorm(width)
        self.ffn = Mlp(width, 4 * width, nn.GELU())

    def forward(self, tokens: Tensor, windows: Windows) -> Tensor:
        rate = self.drop_rate * self.training
        tokens = tokens + drop_path(self.attention(self.attention_norm(tokens), windows), rate)
        return tokens + drop_path(self.ffn(self.ffn_norm(tokens)), rate)


class Merge(nn.Module):
    """Each 2 × 2 of tokens (N, H, W, C) becomes one of twice the width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * width)
        self.reduction = nn.Linear(4 * width, 2 * width, bias=False)

    def forward(self, grid: Tensor) -> Tensor:
        count, height, width, _ = grid.shape
        quads = grid.reshape(count, height // 2, 2, width // 2, 2, -1).permute(0, 1, 3, 4, 2, 5)
        merged: Tensor = self.reduction(self.norm(quads.flatten(3)))
        return merged


class Stage(nn.Module):
    def __init__(self, size: SwinSize, level: int, drop_rates: list[float]) -> None:
        super().__init__()
        width, self.side = size.width << level, size.window
        self.blocks = nn.ModuleList(
            Block(width, size.heads[level], size.window, rate) for rate in drop_rates
        )

    def forward(self, grid: Tensor) -> Tensor:
        _, height, width, _ = grid.shape
        cuts = [Windows(height, width, self.side, s, grid.device) for s in (0, self.side // 2)]
        tokens = grid.flatten(1, 2)
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, cuts[index % 2])
        return tokens.reshape(grid.shape)


class Swin(nn.Module):
    """Images (N, 3, H, W) to four feature maps at strides 4, 8, 16 and 32."""

    def __init__(self, size: SwinSize) -> None:
        super().__init__()
        self.widths = [size.width << level for level in range(4)]
        rates = torch.linspace(0, DROP_PATH, sum(size.depths)).split(list(size.depths))
        self.embed = nn.Conv2d(3, size.width, 4, 4)
        self.embed_norm = nn.LayerNorm(size.width)
        self.stages = nn.ModuleList(Stage(size, level, rates[level].tolist()) for level in range(4))
        self.merges = nn.ModuleList(Merge(width) for width in self.widths[:-1])
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in self.widths)

    def forward(self, images: Tensor) -> list[Tensor]:
        grid, levels = self.embed_norm(self.embed(images).permute(0, 2, 3, 1)), []
        for level, stage in enumerate(self.stages):
            grid = stage(self.merges[level - 1](grid) if level else grid)
            levels.append(self.norms[level](grid).permute(0, 3, 1, 2))
        return levels
