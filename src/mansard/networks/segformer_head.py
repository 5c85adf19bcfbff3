"""SegFormer's all-MLP head, as published and folded for inference."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from mansard.networks.layers import resize_like


def _compose(first: nn.Module, second: nn.Module) -> nn.Conv2d:
    """The one 1×1 convolution that equals `second` after `first`."""
    a, b = first.state_dict(), second.state_dict()
    inner, outer = a["weight"].flatten(1), b["weight"].flatten(1)
    return _pointwise(outer @ inner, outer @ a["bias"] + b["bias"])


def _pointwise(matrix: Tensor, bias: Tensor) -> nn.Conv2d:
    conv = nn.Conv2d(matrix.shape[1], matrix.shape[0], 1, device=matrix.device)
    conv.load_state_dict({"weight": matrix[:, :, None, None], "bias": bias})
    return conv


class FoldedHead(nn.Module):
    """One linear map for each level, applied before upsampling, with which it commutes."""

    def __init__(self, maps: Sequence[nn.Module]) -> None:
        super().__init__()
        self.maps = nn.ModuleList(maps)

    def forward(self, levels: list[Tensor]) -> Tensor:
        total, *coarser = (linear(level) for linear, level in zip(self.maps, levels, strict=True))
        for level in coarser:
            total = total + resize_like(level, total)
        return torch.relu(total)


class SegformerHead(nn.Module):
    """Four levels to one map (N, width, H/4, W/4), ready for a classifier."""

    def __init__(self, inputs: list[int], width: int) -> None:
        super().__init__()
        self.project = nn.ModuleList(nn.Conv2d(channels, width, 1) for channels in inputs)
        self.fuse = nn.Conv2d(width * len(inputs), width, 1, bias=False)
        self.norm = nn.BatchNorm2d(width)

    def folded(self, preceding: Sequence[nn.Module] = ()) -> FoldedHead:
        """The same function at a fraction of the cost. `preceding` are 1×1 maps to absorb."""
        fuse = fuse_conv_bn_eval(self.fuse, self.norm).state_dict()
        count = len(self.project)
        slices = fuse["weight"].flatten(1).chunk(count, dim=1)[::-1]
        maps = [
            _compose(project, _pointwise(matrix, fuse["bias"] / count))
            for project, matrix in zip(self.project, slices, strict=True)
        ]
        if preceding:
            maps = [_compose(*pair) for pair in zip(preceding, maps, strict=True)]
        return FoldedHead(maps)

    def forward(self, levels: list[Tensor]) -> Tensor:
        if self.training:
            return torch.relu(self.norm(self._fused_early(levels)))
        finest, *coarser = (
            project(level) for project, level in zip(self.project, levels, strict=True)
        )
        # Coarsest first, the order in which published checkpoints store the fusion.
        stack = [resize_like(level, finest) for level in reversed(coarser)] + [finest]
        return torch.relu(self.norm(self.fuse(torch.cat(stack, dim=1))))

    def _fused_early(self, levels: list[Tensor]) -> Tensor:
        """The same sum and gradients, with each level's two maps as one, before its upsampling."""
        parts = self.fuse.weight.flatten(1).chunk(len(levels), dim=1)[::-1]
        maps = []
        for project, part, level in zip(self.project, parts, levels, strict=True):
            assert isinstance(project, nn.Conv2d)
            assert project.bias is not None
            weight = (part @ project.weight.flatten(1))[:, :, None, None]
            maps.append(functional.conv2d(level, weight, part @ project.bias))
        total, *coarser = maps
        for level in coarser:
            total = total + resize_like(level, total)
        return total
