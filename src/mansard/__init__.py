"""Mansard: measurements of the built environment from imagery."""

import importlib
import logging
import os
from typing import TYPE_CHECKING, Any

from mansard.errors import MansardError

# These libraries report usage unless told not to before their import.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

logging.getLogger(__name__).addHandler(logging.NullHandler())

if TYPE_CHECKING:
    from mansard.api.change import change
    from mansard.api.dataset_check import dataset_check
    from mansard.api.dataset_convert import dataset_convert
    from mansard.api.dataset_split import dataset_split
    from mansard.api.demo import demo
    from mansard.api.evaluate import evaluate
    from mansard.api.explain import explain
    from mansard.api.export import export
    from mansard.api.footprints import footprints
    from mansard.api.label import label
    from mansard.api.profile import profile
    from mansard.api.study import study
    from mansard.api.survey import survey
    from mansard.api.train import train
    from mansard.api.views import views

__version__ = "0.1.0"
__all__ = [
    "MansardError",
    "change",
    "dataset_check",
    "dataset_convert",
    "dataset_split",
    "demo",
    "evaluate",
    "explain",
    "export",
    "footprints",
    "label",
    "profile",
    "study",
    "survey",
    "train",
    "views",
]


def __getattr__(name: str) -> Any:
    """Import a command's function on first use, so that `import mansard` is instant."""
    if name not in __all__:
        raise AttributeError(f"module 'mansard' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mansard.api.{name}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
