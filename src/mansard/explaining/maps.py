"""Grad-CAM++, the decoder's cross-attention, and what LGFE does, from one pass of a network."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mansard.networks.contract import Network, Outputs
from mansard.networks.layers import resize_like
from mansard.networks.lgfe import Lgfe
from mansard.networks.mask2former import Mask2Former

DECODER_LAYER = 8  # counted from 1, as in the paper
TOP_QUERIES = 5

Map = NDArray[np.float32]


@dataclass(frozen=True)
class Attended:
    layer: int
    queries: list[int]
    probabilities: list[float]
    """Each query's, for the class."""
    maps: Map
    """(queries, h, w): the mean over heads, which sums to 1 for each query."""

    @property
    def combined(self) -> Map:
        return np.asarray(np.average(self.maps, 0, np.add(self.probabilities, 1e-12)), np.float32)


@dataclass(frozen=True)
class Enhancement:
    """One LGFE block. Each map is the mean over channels of the absolute value."""

    level: int
    block: int
    gamma: float
    relative_l2: float
    gate: Map
    """One weight for each channel."""
    maps: dict[str, Map]


@dataclass(frozen=True)
class Explanation:
    predicted: NDArray[np.uint8]
    region: NDArray[np.bool_]
    """The pixels whose scores for the class are explained."""
    cam: Map
    attention: Attended | None
    enhancements: list[Enhancement]


def _array(tensor: Tensor) -> Map:
    return np.asarray(tensor.detach().float().cpu().numpy())


def grad_cam_plus_plus(features: Tensor, score: Tensor) -> Map:
    """Chattopadhay and others, 2018, equation 19. `features` are (1, C, h, w)."""
    (gradients,) = torch.autograd.grad(score, features)
    squares = gradients.square()
    curvature = 2 * squares + features.sum((2, 3), keepdim=True) * squares * gradients + 1e-6
    shares = torch.where(gradients > 0, squares / curvature * gradients, 0)
    return _array((shares.sum((2, 3), keepdim=True) * features).sum(1)[0].relu())


@contextmanager
def _watching(modules: list[nn.Module]) -> Iterator[dict[nn.Module, tuple[Any, Any]]]:
    """Each module's inputs and output, once it has run."""
    seen: dict[nn.Module, tuple[Any, Any]] = {}
    note: Callable[..., None] = lambda module, given, made: seen.update({module: (given, made)})  # noqa: E731
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(note))
        yield seen


def _attended(network: Mask2Former, seen: Any, outputs: Outputs, class_id: int) -> Attended:
    layers: Any = network.query_decoder.layers
    layer = min(DECODER_LAYER, len(layers))
    attention, memories = layers[layer - 1].cross_attention, seen[network.pixel_decoder][1][1]
    queries, keys, _, bias = seen[attention][0]
    weights = attention.weights(queries, keys, bias)[0].mean(0)
    probabilities = outputs.query_classes[-1][0].softmax(1)[:, class_id]
    best = probabilities.topk(min(TOP_QUERIES, len(probabilities)))
    maps = weights[best.indices].unflatten(1, memories[(layer - 1) % len(memories)].shape[2:])
    return Attended(layer, best.indices.tolist(), best.values.tolist(), _array(maps))


def _enhancement(block: Lgfe, level: int, depth: int, seen: Any) -> Enhancement:
    (given,), made = seen[block]
    local, gate, change = block.local(given), block.gate(given), made - given
    parts = {
        "input": given,
        "local response": local,
        "local × gate": local * gate,
        "change": change,
    }
    maps = {name: _array(part[0].abs().mean(0)) for name, part in parts.items()}
    relative = float(change.norm() / given.norm())
    return Enhancement(level, depth, float(block.gamma), relative, _array(gate.flatten()), maps)


def explain_image(
    network: Network, images: Tensor, class_id: int, shape: tuple[int, int], truth: Any = None
) -> Explanation:
    """`images` (1, 3, H, W) hold a picture of that `shape` in their top left corner.

    The region is the `truth`'s, or else where the class is predicted, or else all of the picture.
    """
    network.eval().requires_grad_(False)
    blocks = {
        block: (level + 1, depth)
        for level, neck in zip(network.reads, network.lgfe, strict=True)
        for depth, block in enumerate(neck.children(), 1)
        if isinstance(block, Lgfe)
    }
    watched: list[nn.Module] = [*blocks]
    if isinstance(network, Mask2Former):
        layers: Any = network.query_decoder.layers
        watched += [network.pixel_decoder, *(layer.cross_attention for layer in layers)]
    # Gradients are wanted only from the backbone's output onwards.
    encoded = [level.requires_grad_() for level in network.backbone(images)]
    with _watching(watched) as seen:
        outputs = network.outputs(images, encoded)
    logits = resize_like(network.coarse_scores(outputs), images)[0, :, : shape[0], : shape[1]]
    predicted = logits.argmax(0).byte().cpu().numpy()
    candidates = (truth, predicted == class_id, np.ones(shape, bool))
    region = next(region for region in candidates if region is not None and region.any())
    # A sum would give gradients that meet the poles which signed features put in equation 19.
    score = logits[class_id][torch.from_numpy(region)].mean()
    cam = grad_cam_plus_plus(outputs.features, score)
    with torch.no_grad():
        return Explanation(
            predicted,
            region,
            cam,
            _attended(network, seen, outputs, class_id)
            if isinstance(network, Mask2Former)
            else None,
            [_enhancement(block, *place, seen) for block, place in blocks.items()],
        )
