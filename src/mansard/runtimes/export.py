"""Writing a network as a model folder, with an ONNX file checked against PyTorch."""

import copy
import json
import logging
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from numpy.typing import NDArray
from safetensors.torch import save
from torch import Tensor, nn

from mansard.errors import MansardError
from mansard.models.card import EXTERNAL, Card
from mansard.models.folder import ONNX, WEIGHTS
from mansard.networks.contract import Network
from mansard.networks.mask2former import Mask2Former
from mansard.runtimes.openvino_cpu import OpenVinoPredictor, has_bfloat16
from mansard.runtimes.pytorch import HALF_SUFFIX, TorchPredictor, load_network
from mansard.tiling import MAX_WINDOW, WINDOW_MULTIPLE

OPSET = 18
MAX_PROBABILITY_ERROR = 2e-3
MAX_RARE_ERROR = 0.1
MIN_BFLOAT16_AGREEMENT = 0.997
MIN_BFLOAT16_AGREEMENT_ON_PHOTOS = 0.993  # which have more classes, and far more boundary


class _Logits(nn.Module):
    """The network's own parts under their own names, which the weights file shares."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._modules, self._logits = network._modules, network.logits

    def forward(self, images: Tensor) -> list[Tensor]:
        return self._logits(images)


def _to_onnx(network: Network, card: Card) -> onnx.ModelProto:
    """The folded network, for one image: of any multiples of 32 if it can, or else of a window."""
    window = card.window
    cells = {"min": 2, "max": MAX_WINDOW // WINDOW_MULTIPLE}
    sides = {
        axis: WINDOW_MULTIPLE * torch.export.Dim(name, **cells)
        for axis, name in ((2, "rows"), (3, "columns"))
    }
    any_size = network.exports_any_size
    example = (4 * WINDOW_MULTIPLE, 5 * WINDOW_MULTIPLE) if any_size else (window, window)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Logits(network.folded()).eval(),
            (torch.zeros(1, 3, *example),),
            input_names=["images"],
            output_names=["logits", "seams"][: 1 + card.has_seams],
            dynamic_shapes=(sides,) if any_size else None,
            opset_version=OPSET,
            # The optimiser merges batch norms, after which no tensor matches the weights
            # file. Runtimes merge them as they load.
            optimize=False,
            verbose=False,
        )
    assert program is not None
    onnxscript.optimizer.inline(program.model)
    weights = set(program.model.graph.initializers.values())

    def should_fold(node: Any) -> bool | None:
        return None if weights.isdisjoint(node.inputs) else False

    onnxscript.optimizer.fold_constants(program.model, should_fold=should_fold)
    onnxscript.optimizer.remove_unused_nodes(program.model)
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # These hold stack traces, with the paths of the machine that exported.
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        del part.metadata_props[:]
    del graph.value_info[:]
    return model


def _halve(model: onnx.ModelProto, halves: dict[str, Tensor], weights: Path) -> None:
    """Keep these tensors in float16, and once: the graph points at those of the weights file."""
    with weights.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        data_start = stream.tell()
    for tensor in model.graph.initializer:
        name = tensor.name
        if name not in halves:
            continue
        half = halves[name].numpy()
        if not np.array_equal(half, onnx.numpy_helper.to_array(tensor)):
            continue
        tensor.raw_data = half.tobytes()
        if name in header:
            begin, end = header[name]["data_offsets"]
            onnx.external_data_helper.set_external_data(
                tensor, weights.name, offset=data_start + begin, length=end - begin
            )
            tensor.ClearField("raw_data")
        tensor.name, tensor.data_type = name + HALF_SUFFIX, onnx.TensorProto.FLOAT16
        widen = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
        model.graph.node.insert(0, widen)


def _write(network: Network, card: Card, folder: Path, compact: bool, frozen: bool) -> Network:
    weights = {
        name: tensor.clone(memory_format=torch.contiguous_format)
        for name, tensor in network.state_dict().items()
    }
    halves = {
        name: tensor.half() for name, tensor in weights.items() if compact and tensor.ndim > 1
    }
    weights |= halves
    rounded = copy.deepcopy(network).cpu()
    rounded.load_state_dict(weights)
    model = _to_onnx(rounded, card)

    named = {}
    if frozen:
        # It stays as it was published, so the ONNX file's copy serves PyTorch too.
        in_graph = {tensor.name for tensor in model.graph.initializer}
        weights = {
            n: t for n, t in weights.items() if not (n.startswith("backbone.") and n in in_graph)
        }
        named = {"frozen_backbone": str(card.architecture.options.get("backbone"))}
    # `save_file` would make a file that only its owner can read.
    (folder / WEIGHTS).write_bytes(save(weights, named or None))
    _halve(model, halves, folder / WEIGHTS)
    (folder / ONNX).write_bytes(model.SerializeToString())
    return rounded


def export_network(
    network: Network,
    card: Card,
    folder: Path,
    windows: NDArray[np.uint8],
    compact: bool = False,
    frozen: bool = False,
) -> Card:
    """Write the weights and the ONNX file, and return the card that describes them.

    `windows` are real images (N, window, window, 3) to check on. `compact` stores large
    tensors once, in float16. A `frozen` backbone is stored in the ONNX file alone.
    """
    rounded = _write(network, card, folder, compact, frozen)
    stored = rounded if card.architecture.name == EXTERNAL else load_network(card, folder)
    reference = TorchPredictor(stored, card, "cpu")
    expected = np.concatenate([reference(window[None]) for window in windows])

    def exported(bfloat16: bool) -> NDArray[np.float32]:
        settings = card.model_copy(update={"bfloat16": bfloat16})
        predictor = OpenVinoPredictor(folder / ONNX, settings, card.window)
        return np.concatenate([predictor(window[None]) for window in windows])

    errors = np.abs(exported(bfloat16=False) - expected)
    error = float(errors.max())
    # Masked attention has a threshold, and rounding that tips one cell over it moves a few pixels.
    usual = np.quantile(errors, 0.99) if isinstance(network, Mask2Former) else error
    if not (usual <= MAX_PROBABILITY_ERROR and error <= MAX_RARE_ERROR):
        raise MansardError(
            f"The ONNX file's probabilities differ from PyTorch's by {error:.2g}, so the model "
            "was not written. Upgrade torch and openvino, then run again with --resume."
        )
    keeps_answers = False
    # OpenVINO cannot compile every graph in bfloat16, and such a model simply does without.
    with suppress(MansardError):
        half, full = (p[:, : len(card.classes)].argmax(1) for p in (exported(True), expected))
        aerial = card.scale.short_side is None
        least = MIN_BFLOAT16_AGREEMENT if aerial else MIN_BFLOAT16_AGREEMENT_ON_PHOTOS
        keeps_answers = has_bfloat16() and bool(np.mean(half == full) >= least)
    training = {**card.training, "onnx_max_error": error}
    return card.model_copy(update={"bfloat16": keeps_answers, "training": training})
