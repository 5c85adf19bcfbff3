"""Mask2Former's masked-attention decoder."""

import torch
from torch import Tensor, nn

from mansard.networks.layers import Attention, Mlp, resize_like
from mansard.networks.pixel_decoder import LEVELS, sine_positions

# Added to the attention outside a query's mask. A query whose mask is empty sees everything.
BARRED = -1e4


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.cross_attention = Attention(width, heads)
        self.cross_norm = nn.LayerNorm(width)
        self.self_attention = Attention(width, heads)
        self.self_norm = nn.LayerNorm(width)
        self.ffn = Mlp(width, hidden, nn.ReLU(inplace=True))
        self.ffn_norm = nn.LayerNorm(width)

    def forward(
        self, queries: Tensor, codes: Tensor, keys: Tensor, values: Tensor, bias: Tensor
    ) -> Tensor:
        queries = self.cross_norm(
            queries + self.cross_attention(queries + codes, keys, values, bias)
        )
        coded = queries + codes
        queries = self.self_norm(queries + self.self_attention(coded, coded, queries))
        mixed: Tensor = self.ffn_norm(queries + self.ffn(queries))
        return mixed


class QueryDecoder(nn.Module):
    def __init__(self, width: int, heads: int, layers: int, hidden: int, queries: int) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(queries, width))
        self.query_codes = nn.Parameter(torch.randn(queries, width))
        self.level_codes = nn.Parameter(torch.randn(LEVELS, width))
        self.layers = nn.ModuleList(DecoderLayer(width, heads, hidden) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.mask_embedder = nn.Sequential(
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, width),
        )

    def forward(self, mask_features: Tensor, memories: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """The queries and their mask embeddings, (N, Q, C) each, before and after every layer."""
        values = [memory.flatten(2).mT + self.level_codes[i] for i, memory in enumerate(memories)]
        keys = [value + sine_positions(m) for value, m in zip(values, memories, strict=True)]
        # A mask is linear in the features, so shrinking those once spares drawing it at full size.
        shrunk = [resize_like(mask_features.detach(), memory).flatten(2) for memory in memories]

        def readout(queries: Tensor) -> tuple[Tensor, Tensor]:
            normed = self.norm(queries)
            return normed, self.mask_embedder(normed)

        queries = self.queries.expand(len(mask_features), -1, -1)
        stages = [readout(queries)]
        for index, layer in enumerate(self.layers):
            level = index % LEVELS
            outside = (stages[-1][1].detach() @ shrunk[level] < 0).to(queries)
            bias = BARRED * (outside - outside.amin(2, keepdim=True))
            queries = layer(queries, self.query_codes, keys[level], values[level], bias[:, None])
            stages.append(readout(queries))
        return stages
