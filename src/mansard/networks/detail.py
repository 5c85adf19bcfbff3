"""A thin path at half resolution. It is ours, not the paper's.

At 1 m a house is three cells of the head's grid across, which rounds its corners and
joins it to its neighbour.
"""

from torch import Tensor, nn

from mansard.networks.layers import conv_norm_relu, resize_like


class Detail(nn.Module):
    """The head's map (N, inputs, H/4, W/4) and the image to (N, width, H/2, W/2)."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.context = nn.Conv2d(inputs, width, 1)
        self.edges = conv_norm_relu(3, width, kernel=4, stride=2)
        self.refine = nn.Sequential(
            conv_norm_relu(width, width, kernel=3), conv_norm_relu(width, width, kernel=3)
        )

    def forward(self, features: Tensor, images: Tensor) -> Tensor:
        edges = self.edges(images)
        context = resize_like(self.context(features), edges)
        refined: Tensor = context + self.refine(context + edges)
        return refined
