"""Running a graph's convolutions and linear layers in 8-bit integers.

A model folder keeps its weights once, as floats, and beside them only the range of each tensor
that such a layer reads. The weights are rounded as they load.
"""

import platform
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import openvino as ov
from numpy.typing import NDArray
from openvino import opset13
from openvino.passes import ConstantFolding, Manager

from mansard.models.card import Card
from mansard.runtimes.openvino_graph import CORE, from_pixels

# Seven bits, since a processor without VNNI overflows on eight.
WEIGHT_STEPS = 63
LEAST_OUTPUTS = 16  # a narrower layer is a classifier, which is cheap and decides the answer
SMALL_FILTER = 1200  # in a larger one, the errors of rounding cancel by themselves
OUTPUT_AXES = {"Convolution": 0, "ConvolutionBackpropData": 1, "MatMul": 0}
SMOOTHING = 0.4
TINY = 1e-6

Floats = NDArray[np.float32]
Ranges = Mapping[str, Floats]
"""By a tensor's name in the ONNX file: its least and greatest values, (2, channels) or (2, 1)."""


def has_int8() -> bool:
    """On Arm, OpenVINO emulates it."""
    return platform.machine().lower() in ("x86_64", "amd64")


def _layers(graph: Any) -> Iterator[tuple[str, Any]]:
    """Each that has weights, with the name of the tensor that it reads."""
    folding = Manager()
    folding.register_pass(ConstantFolding())
    folding.run_passes(graph)
    for node in graph.get_ordered_ops():
        if (kind := node.get_type_name()) not in OUTPUT_AXES:
            continue
        read, weights = node.input_values()[:2]
        plain = kind != "MatMul" or (node.get_transpose_b() and not node.get_transpose_a())
        if plain and read.names and weights.get_node().get_type_name() == "Constant":
            shape = list(weights.shape)
            if len(shape) == (2 if kind == "MatMul" else 4) and (
                shape[OUTPUT_AXES[kind]] >= LEAST_OUTPUTS
            ):
                yield min(read.names), node


def measure_ranges(graph: Any, card: Card, windows: Iterable[NDArray[np.uint8]]) -> Ranges:
    """Over RGB windows (side, side, 3) of the graph's size."""
    layers, ends = dict(_layers(graph)), []
    for node in layers.values():
        read = node.input_value(0)
        axes = range(len(read.shape) - (node.get_type_name() == "MatMul"))
        ends += [end(read, [*axes]) for end in (opset13.reduce_min, opset13.reduce_max)]
    probe = from_pixels(ov.Model(ends, graph.get_parameters()), card)
    compiled = CORE.compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    found = zip(*(compiled(window[None]).to_tuple() for window in windows), strict=True)
    return {
        name: np.stack([np.min(next(found), 0), np.max(next(found), 0)]).reshape(2, -1)
        for name in layers
    }


def _rounded_tensor(tensor: Any, ranges: Floats) -> tuple[Any, Floats]:
    """With the factor by which each channel was shrunk.

    A transformer has a few channels far larger than the rest, so its weights take on part of
    their size, as in SmoothQuant (Xiao and others, 2023).
    """
    reach = np.abs(ranges).max(0).clip(TINY)
    factors = (reach / reach.max()).clip(1e-2) ** SMOOTHING
    low, high = min((ranges[0] / factors).min(), 0), max((ranges[1] / factors).max(), TINY)
    if -low > high / 4:
        high = max(high, -low)
        low = -high * 128 / 127
    elif low:
        below = np.ceil(255 * low / (low - high))
        low = -high * below / (255 - below)
    ends = [np.float32(end).squeeze() for end in (low * factors, high * factors, low, high)]
    return opset13.fake_quantize(tensor, *map(opset13.constant, ends), 256).output(0), factors


def _rounded_weights(weights: Floats, output_axis: int) -> Any:
    axes = tuple(axis for axis in range(weights.ndim) if axis != output_axis)
    step = np.abs(weights).max(axes, keepdims=True).clip(TINY) / WEIGHT_STEPS
    steps = weights / step
    if output_axis == 0 and weights.ndim == 4 and weights[0].size <= SMALL_FILTER:
        # Each weight passes its error to the next, so that a filter keeps its sum.
        totals = np.rint(steps.reshape(len(steps), -1).cumsum(1))
        steps = np.diff(totals, prepend=np.float32(0)).reshape(steps.shape)
    whole = opset13.constant(np.rint(steps, out=steps).astype(np.int8))
    return opset13.multiply(opset13.convert(whole, "f32"), step).output(0)


def _as_convolution(rows: Any, weights: Any) -> Any:
    """A linear layer, with each row as a pixel."""
    *leading, width = rows.shape
    image = opset13.transpose(opset13.reshape(rows, [1, -1, 1, width], False), [0, 3, 1, 2])
    filters = opset13.unsqueeze(weights, [2, 3])
    image = opset13.convolution(image, filters, [1, 1], [0, 0], [0, 0], [1, 1])
    return opset13.reshape(opset13.transpose(image, [0, 2, 3, 1]), [*leading, -1], False).output(0)


def quantise(graph: Any, ranges: Ranges, convolve: bool) -> None:
    """In place. OpenVINO finds the rounding, and fuses it into integer kernels.

    With `convolve`, linear layers become 1 × 1 convolutions. On AVX2, those are twice as fast
    in integers as in floats, while a matrix product gains nothing.
    """
    rounded: dict[str, tuple[Any, Floats]] = {}
    for name, node in list(_layers(graph)):
        if name not in ranges:
            continue
        kind, weights = node.get_type_name(), node.input_value(1).get_node().data
        if name not in rounded:
            read = node.input_value(0)
            readers = read.get_target_inputs()
            rounded[name] = _rounded_tensor(read, ranges[name])
            # Its shortcuts too, so that a convolution need write nothing but bytes.
            for reader in readers if kind != "MatMul" else ():
                reader.replace_source_output(rounded[name][0])
        tensor, factors = rounded[name]
        if kind == "MatMul":
            weights = weights * factors
        steps = _rounded_weights(weights, OUTPUT_AXES[kind])
        if kind == "MatMul" and convolve:
            node.output(0).replace(_as_convolution(tensor, steps))
        else:
            node.input(0).replace_source_output(tensor)
            node.input(1).replace_source_output(steps)
