"""Multi-scale deformable attention (Zhu and others, 2021).

Bilinear sampling is written as a weighted sum of rows of one table. A row is a head's values
side by side in memory, which is several times as fast as sampling plane by plane.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

POINTS = 4
BORDER = 2  # of zeros around each level, so that a sample off the map needs one clamp and no mask

Shape = tuple[int, int]


class Sites:
    """Where each token lies on each level. The last axis runs over heads, levels and points."""

    def __init__(self, shapes: list[Shape], heads: int, device: torch.device) -> None:
        self.shapes, self.heads = shapes, heads

        def each_sample(per_level: Tensor) -> Tensor:
            return per_level.repeat_interleave(POINTS, -1).tile(heads)

        sizes = torch.tensor(shapes, dtype=torch.int32, device=device).T
        centres = torch.cat(
            [
                torch.cartesian_prod(*((torch.arange(n, device=device) + 0.5) / n for n in shape))
                for shape in shapes
            ]
        )
        places = each_sample(centres.T[:, :, None] * sizes[:, None] - 0.5 + BORDER)
        # Kept apart, since bfloat16 holds a fraction well, and a whole coordinate badly.
        self.whole, self.fraction = places.floor().int(), places - places.floor()
        self.last = each_sample(sizes + BORDER)
        padded = [(height + 2 * BORDER) * (width + 2 * BORDER) for height, width in shapes]
        starts = torch.tensor([sum(padded[:n]) for n in range(len(shapes))], device=device)
        head = torch.arange(heads, device=device).repeat_interleave(len(shapes) * POINTS)
        self.first_row = (each_sample(starts) * heads + head).int()
        self.row_step = each_sample(sizes[1] + 2 * BORDER) * heads

    def table(self, values: Tensor) -> Tensor:
        """Values (N, tokens, C) as (N, rows, C / heads), with each level in its border."""
        levels = values.split([height * width for height, width in self.shapes], 1)
        bordered = [
            functional.pad(torch.unflatten(level, 1, shape), (0, 0, *[BORDER] * 4)).flatten(1, 2)
            for level, shape in zip(levels, self.shapes, strict=True)
        ]
        return torch.cat(bordered, 1).reshape(len(values), -1, values.shape[2] // self.heads)


def weighted_rows(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """For each bag of `rows` (bags, K), the weighted sum of those rows of `table`."""
    if torch.compiler.is_exporting():
        # ONNX has no such operator. runtimes/openvino_graph.py joins these two up again.
        return weights[:, None] @ functional.embedding(rows, table)
    return functional.embedding_bag(
        rows, table.float(), per_sample_weights=weights.float(), mode="sum"
    )


class DeformableAttention(nn.Module):
    def __init__(self, width: int, heads: int, levels: int) -> None:
        super().__init__()
        self.heads = heads
        self.offsets = nn.Linear(width, heads * levels * POINTS * 2)
        self.weights = nn.Linear(width, heads * levels * POINTS)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)

        # Each head starts by looking evenly at points further and further along its own direction.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = torch.stack([angles.cos(), angles.sin()], 1)
        directions /= directions.abs().amax(1, keepdim=True)
        reach = torch.arange(1, POINTS + 1).repeat(levels)
        self.offsets.bias.data = (directions[:, None] * reach[:, None]).flatten()
        for parameter in (self.offsets.weight, self.weights.weight, self.weights.bias):
            nn.init.zeros_(parameter)

    def _along(self, axis: int, queries: Tensor, sites: Sites) -> tuple[Tensor, Tensor]:
        """The cell before each sample, and how far past it the sample lies. Axis 0 is down."""
        pick = slice(1 - axis, None, 2)  # offsets are stored as x, y
        offsets = functional.linear(queries, self.offsets.weight[pick], self.offsets.bias[pick])
        moved = offsets + sites.fraction[axis]
        steps = moved.detach().floor()
        cells = (steps.int() + sites.whole[axis]).clamp(min=0).minimum(sites.last[axis])
        return cells, moved - steps

    def forward(self, tokens: Tensor, positions: Tensor, sites: Sites) -> Tensor:
        queries, table = tokens + positions, sites.table(self.value(tokens))
        (top, down), (left, across) = (self._along(axis, queries, sites) for axis in (0, 1))
        first = top * sites.row_step + left * self.heads + sites.first_row
        if len(tokens) > 1:
            images = torch.arange(len(tokens), dtype=torch.int32, device=tokens.device)
            first = first + images[:, None, None] * table.shape[1]

        samples = first.shape[2] // self.heads
        shares = self.weights(queries).reshape(-1, samples).softmax(1).reshape(first.shape)
        lower = shares * down
        upper, below = shares - lower, first + sites.row_step
        rows = [first, first + self.heads, below, below + self.heads]
        weights = [upper * (1 - across), upper * across, lower * (1 - across), lower * across]
        bags = (
            torch.cat([part.reshape(-1, samples) for part in parts], 1) for parts in (rows, weights)
        )
        mixed: Tensor = self.output(weighted_rows(table.flatten(0, 1), *bags).reshape(tokens.shape))
        return mixed
