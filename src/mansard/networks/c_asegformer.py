"""C_ASegformer: backbone, DLEF on each level, MDC, SegFormer's head."""

from typing import Any

from torch import Tensor, nn

from mansard.networks.contract import Network, Outputs
from mansard.networks.detail import Detail
from mansard.networks.dlef import Dlef
from mansard.networks.layers import seam_head
from mansard.networks.mdc import Mdc
from mansard.networks.segformer_head import SegformerHead
from mansard.networks.triplet_attention import Gate

DROPOUT = 0.1


class CASegformer(Network):
    """With `dlef` and `mdc` off and no `detail`, this is plain SegFormer."""

    def __init__(
        self,
        classes: int,
        *,
        backbone: str | dict[str, Any] = "mit-b0",
        pretrained: bool = False,
        lgfe: int = 0,
        dlef: bool = True,
        attention: str = "ta",
        mdc: bool = True,
        width: int = 256,
        detail: int = 0,
        seams: bool = False,
    ) -> None:
        super().__init__(backbone, pretrained, lgfe)
        widths = self.widths
        self.dlef = nn.ModuleList(
            Dlef(level, attention) if dlef else nn.Identity() for level in widths
        )
        self.mdc = Mdc(widths, width) if mdc else None
        self.head: nn.Module = SegformerHead([width] * len(widths) if mdc else widths, width)
        self.dropout = nn.Dropout(0 if detail else DROPOUT)
        self.detail = Detail(width, detail) if detail else None
        self.classifier = nn.Conv2d(detail or width, classes, 1)
        self.seams = seam_head(detail or width) if seams else None

    def fold(self) -> None:
        for module in self.dlef.modules():
            if isinstance(module, Gate):
                module.fold()
        if isinstance(self.head, SegformerHead):
            self.head = self.head.folded(self.mdc.take_pointwise() if self.mdc else ())

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        levels = [dlef(level) for dlef, level in zip(self.dlef, levels, strict=True)]
        features = self.dropout(self.head(self.mdc(levels) if self.mdc else levels))
        if self.detail:
            features = self.detail(features, images)
        return self.read_out(features, images, self.seams)
