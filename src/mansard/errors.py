"""Refusals: faults that the user can put right."""

from importlib.util import find_spec

_TRAIN_MODULES = ("torch", "accelerate", "timm", "onnxscript", "safetensors", "tensorboard")


class MansardError(Exception):
    """A refusal. Its message names the file, the cause and the remedy in a line or two."""


def require_train_extra(purpose: str) -> None:
    if not all(find_spec(module) for module in _TRAIN_MODULES):
        raise MansardError(
            f'{purpose} needs the train extra. In Mansard\'s folder, run: pip install ".[train]"'
        )
