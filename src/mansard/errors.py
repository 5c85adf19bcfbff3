"""Refusals: faults that the user can put right."""

from importlib.util import find_spec

_TRAIN_MODULES = (
    "torch",
    "accelerate",
    "timm",
    "onnxscript",
    "safetensors",
    "tensorboard",
    "matplotlib",
    "segmentation_models_pytorch",
)


class MansardError(Exception):
    """A refusal. Its message names the file, the cause and the remedy in a line or two."""


class ClusterError(MansardError):
    """A fault of the machines, and not of the input that they were working on."""


def missing_extra(purpose: str, extra: str) -> MansardError:
    return MansardError(
        f'{purpose} needs the {extra} extra. In Mansard\'s folder, run: pip install ".[{extra}]"'
    )


def require_train_extra(purpose: str) -> None:
    if not all(find_spec(module) for module in _TRAIN_MODULES):
        raise missing_extra(purpose, "train")
