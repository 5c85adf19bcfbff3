"""A user's own network, from a function that their recipe names. Model folders never run it."""

import importlib
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from mansard.errors import MansardError
from mansard.networks.contract import Network, Outputs
from mansard.networks.layers import resize_like


class External(Network):
    """Around any module from images (N, 3, H, W) to logits (N, classes, h, w)."""

    exports_any_size = False

    def __init__(self, module: nn.Module) -> None:
        nn.Module.__init__(self)
        self.backbone = module

    def outputs(self, images: Tensor, encoded: list[Tensor] | None = None) -> Outputs:
        given = self.backbone(images)
        scores = resize_like(getattr(given, "logits", given), images)
        return Outputs(scores, scores)


def _find(name: str) -> Callable[[int], Any]:
    place, _, function = name.rpartition(":")
    try:
        if place.endswith(".py"):
            # As when Python runs a script, it can import the files beside it.
            if (folder := str(Path(place).resolve().parent)) not in sys.path:
                sys.path.append(folder)
            found = runpy.run_path(place)[function]
        else:
            found = getattr(importlib.import_module(place), function)
    except (OSError, ImportError, KeyError, AttributeError, ValueError) as error:
        raise MansardError(
            f"Cannot find the builder {name} ({error}). Give FILE.py:FUNCTION or MODULE:FUNCTION."
        ) from error
    return found  # type: ignore[no-any-return]


def build_external(name: str, classes: int) -> External:
    if not isinstance(module := _find(name)(classes), nn.Module):
        raise MansardError(f"{name} must return a torch.nn.Module, given the number of classes.")
    return External(module)
