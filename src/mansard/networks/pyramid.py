"""Four levels from a plain transformer's one. It is ours, and neither paper's."""

from torch import Tensor, nn
from torch.nn import functional

from mansard.networks.layers import conv_norm_relu, resize_like

WIDTHS = [48, 64, 128, 128]
STEM = 24
DROPOUT = 0.15


class Pyramid(nn.Module):
    """Tokens say what is there, and a shallow look at the image says where its edges are."""

    widths = WIDTHS

    def __init__(self, inputs: int) -> None:
        super().__init__()
        fine, middle, coarse, _ = WIDTHS
        self.tokens = nn.Sequential(
            nn.Dropout2d(DROPOUT), conv_norm_relu(inputs, coarse), conv_norm_relu(coarse, coarse, 3)
        )
        self.stem = nn.Sequential(
            conv_norm_relu(3, STEM, 4, 4, padding=0), conv_norm_relu(STEM, fine, 3)
        )
        self.stem_down = conv_norm_relu(fine, middle, 2, 2)
        self.narrow = nn.ModuleList([nn.Conv2d(coarse, middle, 1), nn.Conv2d(middle, fine, 1)])
        self.blend = nn.ModuleList(conv_norm_relu(width, width, 3) for width in (middle, fine))

    def forward(self, tokens: Tensor, images: Tensor) -> list[Tensor]:
        coarse, edges = self.tokens(tokens), self.stem(images)
        levels = [coarse, functional.avg_pool2d(coarse, 2)]
        for narrow, blend, seen in zip(
            self.narrow, self.blend, (self.stem_down(edges), edges), strict=True
        ):
            meaning = resize_like(narrow(levels[0]), seen)
            levels.insert(0, meaning + blend(meaning + seen))
        return levels
