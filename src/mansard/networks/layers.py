"""Small pieces that several parts share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

RARE_LOGIT = -4.0
SHORT_SEQUENCE = 800


def conv_norm_relu(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, padding: int | None = None
) -> nn.Sequential:
    padding = (kernel - 1) // 2 if padding is None else padding
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def dilated_depthwise(width: int, dilation: int) -> nn.Conv2d:
    return nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation, groups=width, bias=False)


def seam_head(width: int) -> nn.Conv2d:
    head = nn.Conv2d(width, 1, 3, padding=1)
    head.bias = nn.Parameter(torch.full((1,), RARE_LOGIT))
    return head


def resize_like(features: Tensor, reference: Tensor) -> Tensor:
    return functional.interpolate(features, reference.shape[2:], mode="bilinear")


def drop_path(branch: Tensor, rate: float) -> Tensor:
    """Stochastic depth: the whole branch is dropped for some images of the batch."""
    if not rate:
        return branch
    kept = functional.dropout(branch.new_ones(len(branch), *[1] * (branch.ndim - 1)), rate)
    return branch * kept


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int, activation: nn.Module) -> None:
        super().__init__()
        self.expand = nn.Linear(width, hidden)
        self.activation = activation
        self.contract = nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        mixed: Tensor = self.contract(self.activation(self.expand(tokens)))
        return mixed


class Attention(nn.Module):
    """Over tokens (N, T, C). `bias` is added to the logits of every head."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))

    def by_head(self, tokens: Tensor) -> Tensor:
        return torch.unflatten(tokens, 2, (self.heads, -1)).transpose(1, 2)

    def weights(self, queries: Tensor, keys: Tensor, bias: Tensor | None) -> Tensor:
        """(N, heads, queries, keys): what `forward` applies to the values."""
        left, right = self.by_head(self.query(queries)), self.by_head(self.key(keys))
        logits: Tensor = (left * left.shape[-1] ** -0.5) @ right.mT
        return (logits if bias is None else logits + bias).softmax(-1)

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        carried = self.by_head(self.value(values))
        # On a CPU the fused kernel is slow in bfloat16, and a short sequence fits in the cache.
        if torch.is_autocast_enabled("cpu") and keys.shape[1] <= SHORT_SEQUENCE:
            attended = self.weights(queries, keys, bias) @ carried
        else:
            left, right = self.by_head(self.query(queries)), self.by_head(self.key(keys))
            attended = functional.scaled_dot_product_attention(left, right, carried, bias)
        mixed: Tensor = self.output(attended.transpose(1, 2).flatten(2))
        return mixed
