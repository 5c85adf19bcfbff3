"""What every network offers to training, export and inference."""

import copy
from typing import Any, NamedTuple, Self

from torch import Tensor, nn

from mansard.networks import pyramid
from mansard.networks.backbones import build_backbone
from mansard.networks.layers import resize_like
from mansard.networks.lgfe import Lgfe
from mansard.networks.swin import Swin


class Outputs(NamedTuple):
    """What losses read. A network gives `scores`, or else the two kinds of query output."""

    features: Tensor
    """The last map before classes come into it, (N, C, h, w)."""
    scores: Tensor | None = None
    """Logits (N, classes, h, w), at the image's size or a whole fraction of it."""
    query_classes: tuple[Tensor, ...] = ()
    """For each stage of the decoder, logits (N, Q, classes + 1)."""
    query_embeddings: tuple[Tensor, ...] = ()
    """For each stage, (N, Q, C). Their product with `features` is the masks' logits."""


class Network(nn.Module):
    """Images in, class scores out: a backbone, LGFE on its levels, and then `decode`.

    `forward` takes normalised RGB, float (N, 3, H, W) with H and W multiples of 32, and
    returns logits (N, classes, H, W). The rows of `classifier` are the classes.
    """

    classifier: nn.Conv2d | nn.Linear
    exports_any_size = True

    def __init__(
        self, backbone: str | dict[str, Any], pretrained: bool, lgfe: int, levels_read: int = 4
    ) -> None:
        super().__init__()
        self.backbone, widths = build_backbone(backbone, pretrained)
        if isinstance(self.backbone, Swin):
            self.exports_any_size = False
        self.pyramid = pyramid.Pyramid(widths[0]) if len(widths) == 1 else None
        self.widths = (pyramid.WIDTHS if self.pyramid else widths)[:levels_read]
        self.lgfe = nn.ModuleList(
            nn.Sequential(*(Lgfe(width) for _ in range(lgfe))) for width in self.widths
        )

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        """`levels` are at strides 4, 8, 16 and 32, as far as the network reads them."""
        raise NotImplementedError

    def outputs(self, images: Tensor, encoded: list[Tensor] | None = None) -> Outputs:
        """`encoded` is what the backbone gives for these images, if that is known already."""
        levels = encoded or self.backbone(images)
        if self.pyramid:
            levels = self.pyramid(levels[0], images)
        return self.decode([neck(levels[index]) for index, neck in enumerate(self.lgfe)], images)

    def coarse_scores(self, images: Tensor) -> Tensor:
        scores = self.outputs(images).scores
        assert scores is not None
        return scores

    def forward(self, images: Tensor) -> Tensor:
        return resize_like(self.coarse_scores(images), images)

    def fold(self) -> None:
        """Merge adjacent linear maps in place. The output stays the same in eval mode."""

    def folded(self) -> Self:
        """A cheaper copy for inference only."""
        network = copy.deepcopy(self).eval()
        network.fold()
        return network.eval().requires_grad_(False)
