"""Small pieces that several parts share."""

from torch import Tensor, nn
from torch.nn import functional


def conv_norm_relu(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def dilated_depthwise(width: int, dilation: int) -> nn.Conv2d:
    return nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation, groups=width, bias=False)


def resize_like(features: Tensor, reference: Tensor) -> Tensor:
    return functional.interpolate(features, reference.shape[2:], mode="bilinear")
