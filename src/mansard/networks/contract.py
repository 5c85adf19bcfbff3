"""What every network offers to training, export and inference."""

import copy
from typing import Self

from torch import nn


class Network(nn.Module):
    """Images in, class scores out.

    `forward` takes normalised RGB, float (N, 3, H, W) with H and W multiples of 32, and
    returns logits (N, classes, H, W).
    """

    backbone: nn.Module

    def class_parameters(self) -> list[str]:
        """Names of the parameters whose first axis runs over the classes."""
        raise NotImplementedError

    def fold(self) -> None:
        """Merge adjacent linear maps in place. The output stays the same in eval mode."""

    def folded(self) -> Self:
        """A cheaper copy for inference only."""
        network = copy.deepcopy(self).eval()
        network.fold()
        return network.eval().requires_grad_(False)
