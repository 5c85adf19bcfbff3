"""Inference through PyTorch, and a network's weights on disk."""

import threading
from pathlib import Path

import numpy as np
import torch
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mansard.errors import MansardError
from mansard.models.card import Card, Normalisation
from mansard.models.folder import ONNX, WEIGHTS, Model
from mansard.networks.builders import build_network
from mansard.networks.contract import Network

GPU_BATCH = 8
HALF_SUFFIX = ".float16"


def normalise(pixels: Tensor, normalisation: Normalisation) -> Tensor:
    """RGB (N, H, W, 3), 0 to 255, to a network's input (N, 3, H, W), channels last in memory."""
    mean, std = torch.tensor([normalisation.mean, normalisation.std], device=pixels.device)
    normalised: Tensor = (pixels - mean) / std
    return normalised.permute(0, 3, 1, 2)


def _frozen_backbone(path: Path, names: set[str]) -> dict[str, Tensor]:
    import onnx

    tensors = onnx.load(path, load_external_data=False).graph.initializer
    return {
        name: torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in tensors
        if (name := tensor.name.removesuffix(HALF_SUFFIX)) in names and not tensor.external_data
    }


def load_network(card: Card, folder: Path) -> Network:
    weights = folder / WEIGHTS
    try:
        network, stored = build_network(card.architecture, len(card.classes)), load_file(weights)
        if absent := network.state_dict().keys() - stored:
            stored |= _frozen_backbone(folder / ONNX, absent)
        network.load_state_dict(stored)
    except (OSError, SafetensorError, DecodeError, RuntimeError, TypeError) as error:
        raise MansardError(
            f"Cannot load {weights}: it is missing, damaged or of another network. "
            "Copy the whole model folder again."
        ) from error
    return network.eval()


def network_of(model: Model) -> Network:
    return load_network(model.card, model.folder)


class TorchPredictor:
    streams = 1

    def __init__(
        self, network: Network, card: Card, device: str | torch.device, bfloat16: bool = False
    ) -> None:
        self._bfloat16 = bfloat16
        self._device = torch.device(device)
        self._network = network.folded().to(self._device)
        self._normalisation = card.normalisation
        self._turn = threading.Lock()
        self.batch = 1 if self._device.type == "cpu" else GPU_BATCH
        self.description = f"{self._device.type.upper()}, PyTorch"

    def __call__(self, windows: NDArray[np.uint8]) -> NDArray[np.float32]:
        with self._turn, torch.inference_mode():
            pixels = torch.from_numpy(windows).to(self._device)
            with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16):
                classes, *seams = self._network.logits(normalise(pixels, self._normalisation))
            planes = [classes.float().softmax(1), *(seam.float().sigmoid() for seam in seams)]
            probabilities: NDArray[np.float32] = torch.cat(planes, 1).contiguous().cpu().numpy()
        return probabilities
