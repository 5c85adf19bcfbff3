"""MDC: multi-level dilated connection (C_ASegformer, section 2.4)."""

from torch import Tensor, nn
from torch.nn import functional

from mansard.networks.layers import dilated_depthwise

DILATIONS = (1, 2, 3, 4)  # finest level first, so that outlines stay sharp


class Mdc(nn.Module):
    """A top-down pyramid with dilated depthwise-separable outputs, all `width` wide."""

    def __init__(self, inputs: list[int], width: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(nn.Conv2d(channels, width, 1) for channels in inputs)
        self.depthwise = nn.ModuleList(
            nn.Sequential(
                dilated_depthwise(width, dilation), nn.BatchNorm2d(width), nn.ReLU(inplace=True)
            )
            for dilation in DILATIONS
        )
        self.pointwise = nn.ModuleList(nn.Conv2d(width, width, 1) for _ in inputs)

    def take_pointwise(self) -> list[nn.Module]:
        """Remove the closing linear maps, for the head to fold into its own."""
        taken = list(self.pointwise)
        self.pointwise = nn.ModuleList(nn.Identity() for _ in taken)
        return taken

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        merged = [lateral(level) for lateral, level in zip(self.lateral, levels, strict=True)]
        for index in reversed(range(len(merged) - 1)):
            coarser = functional.interpolate(merged[index + 1], merged[index].shape[2:])
            merged[index] = merged[index] + coarser
        return [
            pointwise(depthwise(level))
            for depthwise, pointwise, level in zip(
                self.depthwise, self.pointwise, merged, strict=True
            )
        ]
