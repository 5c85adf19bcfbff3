"""What C_ASegformer's table 10 puts in TA's place. Each keeps (N, C, H, W)."""

from collections.abc import Callable

from torch import Tensor, cat, nn

from mansard.networks.triplet_attention import TripletAttention

MEMORY_UNITS = 64


class CoordinateAttention(nn.Module):
    """Hou and others, 2021: a gate for each row of a channel, and one for each column."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(8, width // 32)
        self.shared = nn.Sequential(
            nn.Conv1d(width, hidden, 1), nn.BatchNorm1d(hidden), nn.Hardswish()
        )
        self.rows, self.columns = nn.Conv1d(hidden, width, 1), nn.Conv1d(hidden, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        height = features.shape[2]
        both = self.shared(cat([features.mean(3), features.mean(2)], 2))
        rows, columns = self.rows(both[..., :height]), self.columns(both[..., height:])
        gated: Tensor = features * rows.sigmoid()[..., None] * columns.sigmoid()[:, :, None]
        return gated


class ExternalAttention(nn.Module):
    """Guo and others, 2021: attention to a small learnt memory, normalised both ways."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(width, width, 1)
        self.keys = nn.Conv1d(width, MEMORY_UNITS, 1, bias=False)
        self.values = nn.Conv1d(MEMORY_UNITS, width, 1, bias=False)
        self.output = nn.Sequential(nn.Conv2d(width, width, 1, bias=False), nn.BatchNorm2d(width))

    def forward(self, features: Tensor) -> Tensor:
        weights = self.keys(self.query(features).flatten(2)).softmax(2)
        recalled = self.values(weights / (weights.sum(1, keepdim=True) + 1e-9))
        mixed: Tensor = (features + self.output(recalled.reshape(features.shape))).relu()
        return mixed


def _from_timm(name: str) -> Callable[[int], nn.Module]:
    def build(width: int) -> nn.Module:
        from timm.layers.create_attn import create_attn

        module: nn.Module = create_attn(name, width, rd_channels=max(8, width // 16))
        return module

    return build


ATTENTIONS: dict[str, Callable[[int], nn.Module]] = {
    "ta": lambda width: TripletAttention(),
    "se": _from_timm("se"),
    "ca": CoordinateAttention,
    "ea": ExternalAttention,
    "cbam": _from_timm("cbam"),
}
