"""Inference through PyTorch, and a network's weights on disk."""

import threading
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mansard.errors import MansardError
from mansard.models.card import Card, Normalisation
from mansard.models.folder import WEIGHTS, Model
from mansard.networks.builders import build_network
from mansard.networks.contract import Network

GPU_BATCH = 8


def normalise(pixels: Tensor, normalisation: Normalisation) -> Tensor:
    """RGB (N, H, W, 3), 0 to 255, to a network's input (N, 3, H, W), channels last in memory."""
    mean, std = torch.tensor([normalisation.mean, normalisation.std], device=pixels.device)
    normalised: Tensor = (pixels - mean) / std
    return normalised.permute(0, 3, 1, 2)


def load_network(card: Card, weights: Path) -> Network:
    try:
        network = build_network(card.architecture, len(card.classes))
        network.load_state_dict(load_file(weights))
    except (OSError, SafetensorError, RuntimeError, TypeError) as error:
        raise MansardError(
            f"Cannot load {weights}: it is missing, damaged or of another network. "
            "Copy the whole model folder again."
        ) from error
    return network.eval()


def network_of(model: Model) -> Network:
    return load_network(model.card, model.folder / WEIGHTS)


class TorchPredictor:
    streams = 1

    def __init__(self, network: Network, card: Card, device: str | torch.device) -> None:
        self._device = torch.device(device)
        self._network = network.folded().to(self._device)
        self._normalisation = card.normalisation
        self._turn = threading.Lock()
        self.batch = 1 if self._device.type == "cpu" else GPU_BATCH
        self.description = f"{self._device.type.upper()}, PyTorch"

    def __call__(self, windows: NDArray[np.uint8]) -> NDArray[np.float32]:
        with self._turn, torch.inference_mode():
            pixels = torch.from_numpy(windows).to(self._device)
            logits = self._network(normalise(pixels, self._normalisation))
            probabilities: NDArray[np.float32] = logits.softmax(1).contiguous().cpu().numpy()
        return probabilities
