"""A small head on a plain transformer, for people with few labels and no GPU."""

from typing import Any

from torch import Tensor, nn

from mansard.errors import MansardError
from mansard.networks.contract import Network, Outputs


class Quick(Network):
    """The pyramid does the work, and its finest level is classified as it is."""

    def __init__(
        self,
        classes: int,
        *,
        backbone: str | dict[str, Any] = "dinov2-s",
        pretrained: bool = False,
        lgfe: int = 0,
    ) -> None:
        super().__init__(backbone, pretrained, lgfe, reads=(0,))
        if self.pyramid is None:
            raise MansardError(f"The quick network needs a DINOv2 backbone, not {backbone}.")
        self.classifier = nn.Conv2d(self.widths[0], classes, 1)

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        return Outputs(levels[0], self.classifier(levels[0]))
