"""`mansard export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mansard.api.arguments import AnyPath, as_name, as_path
from mansard.errors import MansardError, require_train_extra
from mansard.imagery.staging import refuse_to_replace, staged, writing
from mansard.models.folder import ONNX
from mansard.runtimes.loading import open_model
from mansard.tiling import check_windows


@dataclass(frozen=True)
class Export:
    path: Path
    metadata: dict[str, Any]


def export(
    model: AnyPath, output: AnyPath, *, window: int | None = None, overwrite: bool = False
) -> Export:
    """Write one ONNX file, from a standardised image (1, 3, window, window) to probabilities."""
    require_train_extra("Exporting")
    opened, path = open_model(as_name(model)), as_path(output)
    if path.suffix.lower() != ".onnx":
        raise MansardError(f"{path}: end the output's name with .onnx.")
    refuse_to_replace(path, overwrite, [opened.folder / ONNX])
    window = opened.card.window if window is None else window
    check_windows(window, 0)

    from mansard.runtimes.portable import deepness_metadata, portable

    with staged(path) as draft, writing(path):
        draft.write_bytes(portable(opened, window))
    return Export(path, deepness_metadata(opened.card, window))
