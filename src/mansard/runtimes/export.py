"""Writing a network as a model folder, with an ONNX file checked against PyTorch."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file
from safetensors.torch import save

from mansard.errors import MansardError
from mansard.models.card import Card
from mansard.models.folder import ONNX, WEIGHTS
from mansard.networks.contract import Network
from mansard.runtimes.openvino_cpu import OpenVinoPredictor, has_bfloat16
from mansard.runtimes.pytorch import TorchPredictor, load_network
from mansard.tiling import MAX_WINDOW, WINDOW_MULTIPLE

OPSET = 18
MAX_PROBABILITY_ERROR = 2e-3
MIN_BFLOAT16_AGREEMENT = 0.997


def _to_onnx(network: Network) -> onnx.ModelProto:
    """The folded network, for one image whose sides are any multiples of 32."""
    cells = {"min": 2, "max": MAX_WINDOW // WINDOW_MULTIPLE}
    sides = {
        axis: WINDOW_MULTIPLE * torch.export.Dim(name, **cells)
        for axis, name in ((2, "rows"), (3, "columns"))
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.folded(),
            (torch.zeros(1, 3, 4 * WINDOW_MULTIPLE, 5 * WINDOW_MULTIPLE),),
            input_names=["images"],
            output_names=["logits"],
            dynamic_shapes=(sides,),
            opset_version=OPSET,
            # The optimiser merges batch norms, after which no tensor matches the weights
            # file. Runtimes merge them as they load.
            optimize=False,
            verbose=False,
        )
    assert program is not None
    onnxscript.optimizer.inline(program.model)
    onnxscript.optimizer.fold_constants(program.model)
    onnxscript.optimizer.remove_unused_nodes(program.model)
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # These hold stack traces, with the paths of the machine that exported.
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        del part.metadata_props[:]
    del graph.value_info[:]
    return model


def _share_weights(model: onnx.ModelProto, weights: Path) -> None:
    """Point the graph at the float16 tensors of the weights file, so that each is stored once."""
    stored = load_file(weights)
    with weights.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        data_start = stream.tell()
    for tensor in model.graph.initializer:
        name = tensor.name
        if name not in stored or stored[name].dtype != np.float16:
            continue
        if not np.array_equal(stored[name], onnx.numpy_helper.to_array(tensor)):
            continue
        begin, end = header[name]["data_offsets"]
        onnx.external_data_helper.set_external_data(
            tensor, weights.name, offset=data_start + begin, length=end - begin
        )
        tensor.ClearField("raw_data")
        tensor.name, tensor.data_type = f"{name}.float16", onnx.TensorProto.FLOAT16
        widen = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
        model.graph.node.insert(0, widen)


def export_network(
    network: Network, card: Card, folder: Path, windows: NDArray[np.uint8], compact: bool
) -> Card:
    """Write the weights and the ONNX file, and return the card that describes them.

    `windows` are real images (N, window, window, 3) to check on. `compact` stores large
    tensors once, in float16.
    """
    weights = {
        name: (tensor.half() if compact and tensor.ndim > 1 else tensor).contiguous()
        for name, tensor in network.state_dict().items()
    }
    # `save_file` would make a file that only its owner can read.
    (folder / WEIGHTS).write_bytes(save(weights))
    stored = load_network(card, folder / WEIGHTS)
    model = _to_onnx(stored)
    if compact:
        _share_weights(model, folder / WEIGHTS)
    (folder / ONNX).write_bytes(model.SerializeToString())

    reference = TorchPredictor(stored, card, "cpu")
    expected = np.concatenate([reference(window[None]) for window in windows])

    def exported(bfloat16: bool) -> NDArray[np.float32]:
        settings = card.model_copy(update={"bfloat16": bfloat16})
        predictor = OpenVinoPredictor(folder / ONNX, settings, card.window)
        return np.concatenate([predictor(window[None]) for window in windows])

    error = float(np.abs(exported(bfloat16=False) - expected).max())
    if not error <= MAX_PROBABILITY_ERROR:
        raise MansardError(
            f"The ONNX file's probabilities differ from PyTorch's by {error:.2g}, so the model "
            "was not written. Upgrade torch and openvino, then run again with --resume."
        )
    keeps_answers = has_bfloat16() and bool(
        np.mean(exported(bfloat16=True).argmax(1) == expected.argmax(1)) >= MIN_BFLOAT16_AGREEMENT
    )
    training = {**card.training, "onnx_max_error": error}
    return card.model_copy(update={"bfloat16": keeps_answers, "training": training})
