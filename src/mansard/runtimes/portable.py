"""A model as one ONNX file that other programs can run, QGIS's Deepness plug-in among them."""

import json
import logging
from typing import Any

import onnx
import onnxscript.optimizer
from google.protobuf.message import DecodeError

from mansard.errors import MansardError
from mansard.models.card import Card
from mansard.models.folder import ONNX, Model
from mansard.runtimes.conversion import converted

IR_VERSION = 9  # the latest that ONNX Runtime 1.17 loads
OUTPUT = "probabilities"


def deepness_metadata(card: Card, window: int) -> dict[str, Any]:
    """The plug-in divides pixels by 255 and then standardises them."""
    metadata = {
        "model_type": "Segmentor",
        "class_names": {entry.id: entry.name for entry in card.classes},
        "tiles_size": window,
        "tiles_overlap": round(100 * card.overlap / card.window),
        "standardization_mean": [value / 255 for value in card.normalisation.mean],
        "standardization_std": [value / 255 for value in card.normalisation.std],
        "seg_thresh": 0.5 if len(card.classes) == 2 else 0.0,
        "terms": card.terms,
    }
    metres = card.scale.metres_per_pixel
    return metadata | ({"resolution": round(100 * metres, 4)} if metres else {})


def portable(model: Model, window: int) -> bytes:
    path = converted(model, window) if model.imported else model.folder / ONNX
    try:
        stored = onnx.load(path)
    except (OSError, ValueError, DecodeError, onnx.checker.ValidationError) as error:
        raise MansardError(
            f"Cannot load {path}: it is missing or damaged. Copy the whole model folder again."
        ) from error
    graph = stored.graph
    for side in graph.input[0].type.tensor_type.shape.dim[2:]:
        if side.dim_value not in (0, window):
            raise MansardError(
                f"{path} takes windows of {side.dim_value} px only. Leave out --window."
            )
        side.dim_value = window
    graph.node.append(onnx.helper.make_node("Softmax", [graph.output[0].name], [OUTPUT], axis=1))
    shape = 1, len(model.card.classes), window, window
    del graph.output[:]
    graph.output.append(onnx.helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, shape))

    logging.getLogger("onnxscript").setLevel(logging.ERROR)
    fixed = onnxscript.optimizer.optimize(stored)
    fixed.ir_version = min(fixed.ir_version, IR_VERSION)
    for part in (*fixed.graph.node, *fixed.graph.value_info, *fixed.graph.initializer):
        del part.metadata_props[:]
    metadata = deepness_metadata(model.card, window)
    onnx.helper.set_model_props(fixed, {key: json.dumps(value) for key, value in metadata.items()})
    return bytes(fixed.SerializeToString())
