"""An imported checkpoint's ONNX file, which is made once and kept."""

import logging
from pathlib import Path

import numpy as np
from huggingface_hub import cached_assets_path

from mansard.imagery.staging import staged_folder, writing
from mansard.models.folder import ONNX, WEIGHTS, Model
from mansard.runtimes.export import export_network
from mansard.runtimes.pytorch import network_of

log = logging.getLogger(__name__)


def converted(model: Model, window: int) -> Path:
    with writing(Path("Hugging Face's assets cache")):
        folder = cached_assets_path("mansard", "onnx") / model.digest(window)[:32]
    if not (folder / ONNX).exists():
        network = network_of(model)
        log.info("Converting %s for the CPU, once. It is kept in %s.", model.name, folder)
        noise = np.random.default_rng(0).integers(256, size=(1, window, window, 3), dtype=np.uint8)
        with staged_folder(folder) as draft, writing(folder):
            export_network(network, model.card.model_copy(update={"window": window}), draft, noise)
            (draft / WEIGHTS).unlink()
    return folder / ONNX
