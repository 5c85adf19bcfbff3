"""From a model's name and a device to something that predicts."""

import ctypes
import os
import re
import threading
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from mansard.errors import MansardError, require_train_extra
from mansard.models.card import EXTERNAL
from mansard.models.folder import CARD, ONNX, Model, bundled_names, find_folder, open_folder
from mansard.runtimes.predictor import Predictor

Device = Literal["auto", "cpu", "cuda", "mps"]


def open_model(name: str | Path) -> Model:
    """Open a bundled model, a model folder, or a Hugging Face id or folder."""
    if folder := find_folder(name):
        return open_folder(folder)
    path = Path(name)
    # A mistyped path into a folder that exists must not be sent to the hub.
    is_hub_id = (
        isinstance(name, str)
        and re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)
        and not path.parent.exists()
    )
    if not is_hub_id and not (path / "config.json").is_file():
        raise MansardError(
            f"{name} is not a model. Give a folder that holds {CARD}, a Hugging Face id or "
            f"folder, or a bundled name: {', '.join(bundled_names())}."
        )
    require_train_extra(f"Loading the Hugging Face checkpoint {name}")
    from mansard.runtimes.hub import import_checkpoint

    origin = str(path.resolve() if path.exists() else name)
    return replace(import_checkpoint(str(name)), origin=origin)


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def choose_device(device: Device) -> str:
    if device not in get_args(Device):
        raise MansardError(f"Unknown device {device!r}. Use one of: {', '.join(get_args(Device))}.")
    # Importing PyTorch takes seconds, so first see whether it could find a GPU at all.
    if device == "cpu" or (device == "auto" and not (find_spec("timm") and _has_cuda_driver())):
        return "cpu"
    require_train_extra(f"--device {device}")
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if not torch.get_device_module(device).is_available():
        raise MansardError(f"PyTorch finds no {device} device here. Use --device cpu.")
    return device


def load_predictor(model: Model, device: str, window: int, streams: int | None = None) -> Predictor:
    """`device` is what `choose_device` returned. One stream gives every core to one window."""
    if device == "cpu" or model.card.architecture.name == EXTERNAL:
        from mansard.runtimes.openvino_cpu import OpenVinoPredictor

        onnx = model.folder / ONNX
        if model.imported is not None:
            from mansard.runtimes.conversion import converted

            onnx = converted(model, window)
        return OpenVinoPredictor(onnx, model.card, window, streams)

    from mansard.runtimes.pytorch import TorchPredictor, network_of

    return TorchPredictor(network_of(model), model.card, device)


_loading = threading.Lock()


@lru_cache(maxsize=1)
def _load_once(key: str, name: str | Path, device: Device, window: int) -> Predictor:
    return load_predictor(open_model(name), choose_device(device), window)


def shared_predictor(key: str, name: str | Path, device: Device, window: int) -> Predictor:
    """For a cluster's worker, which loads a model once for all of the tasks that share a `key`."""
    with _loading:
        return _load_once(key, name, device, window)
