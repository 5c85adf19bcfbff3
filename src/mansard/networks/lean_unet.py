"""A U-Net with a thin decoder, which the bundled `street` is. It is ours, and neither paper's.

It is made of plain convolutions, which a processor runs in INT8 at several times the rate of
depthwise ones.
"""

from typing import Any

from torch import Tensor, nn

from mansard.networks.backbones import TIMM_PREFIX
from mansard.networks.contract import Network, Outputs
from mansard.networks.layers import conv_norm_relu, seam_head

SHARES = {2: 0.375, 4: 1, 8: 1.5, 16: 2, 32: 2}  # of `width`, at each stride
EDGE_WIDTHS = [16, 48, 96]


class Edges(nn.Module):
    """The levels at strides 2, 4 and 8, which a plain transformer lacks, and then its own."""

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.widths = [*EDGE_WIDTHS, tokens]
        self.stages = nn.ModuleList(
            nn.Sequential(conv_norm_relu(inputs, width, 4, 2), conv_norm_relu(width, width, 3))
            for inputs, width in zip([3, *EDGE_WIDTHS], EDGE_WIDTHS, strict=False)
        )

    def forward(self, tokens: Tensor, images: Tensor) -> list[Tensor]:
        levels = [images]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return [*levels[1:], tokens]


class Rise(nn.Module):
    """One level up. Each coarse cell gives four of its own, as it knows where in it edges lie."""

    def __init__(self, coarse: int, skip: int, width: int) -> None:
        super().__init__()
        self.spread = nn.ConvTranspose2d(coarse, width, 2, 2, bias=False)
        self.skip = nn.Conv2d(skip, width, 1, bias=False)
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in range(2))
        self.blend = conv_norm_relu(width, width, 3)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        spread = self.norms[0](self.spread(coarse))
        blended: Tensor = self.blend((spread + self.norms[1](self.skip(skip))).relu())
        return blended


class LeanUNet(Network):
    pyramid_type = Edges

    def __init__(
        self,
        classes: int,
        *,
        backbone: str | dict[str, Any] = "timm/resnet18.a1_in1k",
        pretrained: bool = False,
        lgfe: int = 0,
        width: int = 64,
        seams: bool = False,
    ) -> None:
        with_stem = {"out_indices": range(-5, 0)} if str(backbone).startswith(TIMM_PREFIX) else {}
        super().__init__(backbone, pretrained, lgfe, range(5 if with_stem else 4), **with_stem)
        finest = 2 if with_stem or self.pyramid else 4
        widths = [max(round(width * SHARES[finest << level]), 8) for level in self.reads]
        if self.pyramid:
            widths[-1] *= 2
        self.top = conv_norm_relu(self.widths[-1], widths[-1])
        self.rises = nn.ModuleList(map(Rise, widths[1:], self.widths, widths))
        self.classifier = nn.Conv2d(widths[0], classes, 1)
        self.seams = seam_head(widths[0]) if seams else None

    def decode(self, levels: list[Tensor], images: Tensor) -> Outputs:
        features = self.top(levels[-1])
        for rise, skip in zip(reversed(self.rises), levels[-2::-1], strict=True):
            features = rise(features, skip)
        return self.read_out(features, images, self.seams)
