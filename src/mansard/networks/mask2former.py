"""Mask2Former (Cheng and others, 2022). With LGFE, it is Hg-Mask2Former++."""

from typing import Any

import torch
from torch import Tensor, nn

from mansard.errors import MansardError
from mansard.networks.contract import Network, Outputs
from mansard.networks.pixel_decoder import GROUPS, PixelDecoder
from mansard.networks.query_decoder import QueryDecoder

HEAD_WIDTH = 32
LEAST_SCORE = 1e-12


class Mask2Former(Network):
    exports_any_size = False

    def __init__(
        self,
        classes: int,
        *,
        backbone: str | dict[str, Any] = "swin-b",
        pretrained: bool = False,
        lgfe: int = 0,
        width: int = 256,
        queries: int = 100,
        pixel_layers: int = 6,
        query_layers: int = 9,
        heads: int | None = None,
        hidden: tuple[int, int] | None = None,
    ) -> None:
        """`hidden` is the width of the feed-forward layers in the pixel and the query decoder."""
        if width % GROUPS:
            raise MansardError(f"Mask2Former's width must be a multiple of {GROUPS}, not {width}.")
        super().__init__(backbone, pretrained, lgfe)
        heads, hidden = heads or width // HEAD_WIDTH, hidden or (4 * width, 8 * width)
        self.pixel_decoder = PixelDecoder(self.widths, width, heads, pixel_layers, hidden[0])
        self.query_decoder = QueryDecoder(width, heads, query_layers, hidden[1], queries)
        self.classifier = nn.Linear(width, classes + 1)  # the last is "no object"

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        features, memories = self.pixel_decoder(levels)
        stages = self.query_decoder(features, memories)
        return Outputs(
            features,
            query_classes=tuple(self.classifier(queries) for queries, _ in stages),
            query_embeddings=tuple(embeddings for _, embeddings in stages),
        )

    def coarse_scores(self, outputs: Outputs) -> Tensor:
        """The log of each class's score: the sum over queries of its probability in their masks."""
        masks = (outputs.query_embeddings[-1] @ outputs.features.flatten(2)).sigmoid()
        scores = outputs.query_classes[-1].softmax(2)[..., :-1].mT @ masks
        return torch.unflatten(scores + LEAST_SCORE, 2, outputs.features.shape[2:]).log()
