"""What every network offers to training, export and inference."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from torch import Tensor, nn

from mansard.networks.backbones import build_backbone
from mansard.networks.layers import resize_like
from mansard.networks.lgfe import Lgfe
from mansard.networks.pyramid import Pyramid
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
    seams: Tensor | None = None
    """Logits (N, 1, h, w) of the line between neighbouring buildings, at the size of `scores`."""


class Network(nn.Module):
    """Images in, class scores out: a backbone, LGFE on its levels, and then `decode`.

    `forward` takes normalised RGB, float (N, 3, H, W) with H and W multiples of 32, and
    returns logits (N, classes, H, W). The rows of `classifier` are the classes.
    """

    classifier: nn.Conv2d | nn.Linear
    pyramid_type: Any = Pyramid
    """What makes four levels of a plain transformer's one."""
    exports_any_size = True
    least_batch = 1
    """More where a batch norm follows pooling to one cell."""

    def __init__(
        self,
        backbone: str | dict[str, Any],
        pretrained: bool,
        lgfe: int,
        reads: Sequence[int] = range(4),
        **backbone_options: Any,
    ) -> None:
        """`reads` are the levels that `decode` is given, from the finest."""
        super().__init__()
        self.backbone, widths = build_backbone(backbone, pretrained, **backbone_options)
        if isinstance(self.backbone, Swin):
            self.exports_any_size = False
        self.pyramid = self.pyramid_type(widths[0]) if len(widths) == 1 else None
        self.reads = reads
        self.widths = [(self.pyramid.widths if self.pyramid else widths)[level] for level in reads]
        self.lgfe = nn.ModuleList(
            nn.Sequential(*(Lgfe(width) for _ in range(lgfe))) for width in self.widths
        )

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        """`levels` are at strides 4, 8, 16 and 32, as far as the network reads them."""
        raise NotImplementedError

    def read_out(self, features: Tensor, images: Tensor, seams: nn.Module | None = None) -> Outputs:
        def read(head: nn.Module) -> Tensor:
            logits: Tensor = head(features)
            # A house is a few cells across, so the loss is taken on the image's own pixels.
            return resize_like(logits, images) if self.training else logits

        return Outputs(features, read(self.classifier), seams=read(seams) if seams else None)

    def outputs(self, images: Tensor, encoded: list[Tensor] | None = None) -> Outputs:
        """`encoded` is what the backbone gives for these images, if that is known already."""
        levels = encoded or self.backbone(images)
        if self.pyramid:
            levels = self.pyramid(levels[0], images)
        necks = zip(self.lgfe, self.reads, strict=True)
        return self.decode([neck(levels[level]) for neck, level in necks], images)

    def coarse_scores(self, outputs: Outputs) -> Tensor:
        assert outputs.scores is not None
        return outputs.scores

    def logits(self, images: Tensor) -> list[Tensor]:
        """Of the classes, and then of seams if the network finds them."""
        outputs = self.outputs(images)
        maps = self.coarse_scores(outputs), outputs.seams
        return [resize_like(coarse, images) for coarse in maps if coarse is not None]

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(images)[0]

    def fold(self) -> None:
        """Merge adjacent linear maps in place. The output stays the same in eval mode."""

    def folded(self) -> Self:
        """A cheaper copy for inference only."""
        network = copy.deepcopy(self).eval()
        network.fold()
        return network.eval().requires_grad_(False)
