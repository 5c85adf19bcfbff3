"""Changes to a graph before OpenVINO compiles it."""

from pathlib import Path
from typing import Any

import openvino as ov
from openvino import opset13
from openvino.preprocess import PrePostProcessor

from mansard.errors import MansardError
from mansard.models.card import Card

# The only one. On Linux each installs a signal stack, and two that are freed out of order
# leave a dead one in place, so that the next Ctrl-C crashes the process.
CORE = ov.Core()


def read_graph(onnx: Path, window: int) -> Any:
    graph = CORE.read_model(onnx)
    sides = graph.input().get_partial_shape()
    if sides.is_static and sides[2] != window:
        raise MansardError(
            f"{onnx} takes windows of {sides[2]} px only, not {window}. Leave the size out."
        )
    graph.reshape([1, 3, window, window])
    return graph


def join_weighted_rows(graph: Any) -> None:
    """Deformable attention gathers rows and then sums them. One operator does both in the cache."""
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "MatMul":
            continue
        weights, gathered = node.input_values()
        gather = gathered.get_node()
        if gather.get_type_name() != "Gather" or gathered.get_partial_shape().is_dynamic:
            continue
        table, rows, _ = gather.input_values()
        bags, size = rows.shape if len(rows.shape) == 2 else (0, 0)
        if list(gathered.shape) == [bags, size, table.shape[-1]] and list(weights.shape) == [
            bags,
            1,
            size,
        ]:
            sums = opset13.embedding_bag_packed_sum(table, rows, opset13.squeeze(weights, 1))
            node.output(0).replace(opset13.unsqueeze(sums, 1).output(0))


def _logits(graph: Any) -> list[Any]:
    return [result.input_value(0) for result in graph.get_results()]


def to_probabilities(graph: Any) -> Any:
    classes, *seams = _logits(graph)
    planes = [opset13.softmax(classes, 1), *map(opset13.sigmoid, seams)]
    return ov.Model([opset13.concat(planes, 1) if seams else planes[0]], graph.get_parameters())


def to_coarse_logits(graph: Any) -> Any | None:
    """Without the closing upsampling, if it has one. OpenVINO is slow at it with few channels."""
    nodes = [output.get_node() for output in _logits(graph)]
    if any(node.get_type_name() != "Interpolate" for node in nodes):
        return None
    coarse = opset13.concat([node.input_value(0) for node in nodes], 1)
    return ov.Model([coarse], graph.get_parameters())


def from_pixels(graph: Any, card: Card) -> Any:
    steps = PrePostProcessor(graph)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    normalise = steps.input().preprocess().convert_element_type(ov.Type.f32)
    normalise.mean(list(card.normalisation.mean)).scale(list(card.normalisation.std))
    return steps.build()
