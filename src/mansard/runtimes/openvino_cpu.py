"""Inference on the CPU, through OpenVINO."""

from pathlib import Path
from queue import SimpleQueue
from typing import Any
from zipfile import BadZipFile

import cv2
import numpy as np
from numpy.typing import NDArray

from mansard.errors import MansardError
from mansard.models.card import Card
from mansard.models.folder import RANGES
from mansard.runtimes.int8 import Ranges, has_int8, quantise
from mansard.runtimes.openvino_graph import (
    CORE,
    from_pixels,
    join_weighted_rows,
    read_graph,
    to_coarse_logits,
    to_probabilities,
)
from mansard.workers import core_count

MAX_STREAMS = 4  # each holds a window's activations; further cores join these streams


def has_bfloat16() -> bool:
    return "BF16" in CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _read_ranges(path: Path) -> Ranges:
    try:
        with path.open("rb") as stream:
            return dict(np.load(stream))
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise MansardError(
            f"Cannot load {path}: it is missing or damaged. Copy the whole model folder again."
        ) from error


def _two_classes(logits: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    """Coarse logits to probabilities. A softmax of two is the sigmoid of their difference."""
    planes = np.empty((len(logits), side, side), np.float32)
    for plane, against in zip(planes[1:], [logits[0] - logits[1], *-logits[2:]], strict=True):
        cv2.exp(cv2.resize(against, (side, side), plane), plane)
        plane += 1
        np.reciprocal(plane, out=plane)
    np.subtract(1, planes[1], out=planes[0])
    return planes[None]


class OpenVinoPredictor:
    batch = 1

    def __init__(self, onnx: Path, card: Card, window: int, streams: int | None = None) -> None:
        self.streams = streams or min(core_count(), MAX_STREAMS)
        # Always pinned: left to itself, OpenVINO picks float16 on Arm, which can overflow.
        precision = "bf16" if card.bfloat16 and has_bfloat16() else "f32"
        int8 = card.int8 and has_int8()
        self.description = f"CPU, OpenVINO, {'int8' if int8 else precision}"
        try:
            graph = read_graph(onnx, window)
            if int8:
                quantise(graph, _read_ranges(onnx.with_name(RANGES)), convolve=not has_bfloat16())
            join_weighted_rows(graph)
            coarse = to_coarse_logits(graph) if len(card.classes) == 2 else None
            self._is_coarse = coarse is not None
            compiled = CORE.compile_model(
                from_pixels(to_probabilities(graph) if coarse is None else coarse, card),
                "CPU",
                {
                    "INFERENCE_PRECISION_HINT": precision,
                    "NUM_STREAMS": self.streams,
                    "ENABLE_CPU_PINNING": False,
                },
            )
        except RuntimeError as error:
            raise MansardError(
                f"Cannot load {onnx}: it is missing or damaged. Copy the whole model folder again."
            ) from error
        if compiled.output().shape[1] != card.planes:
            raise MansardError(
                f"{onnx} does not give the {len(card.classes)} classes that its card lists. "
                "Copy the whole model folder again."
            )
        # Every tensor is made here: OpenVINO deadlocks if two threads make their first at once.
        # The spare request waits its turn, so that a stream never idles.
        self._idle: SimpleQueue[tuple[Any, NDArray[np.uint8], NDArray[np.float32]]] = SimpleQueue()
        for _ in range(self.streams + 1):
            request = compiled.create_infer_request()
            buffers = request.get_input_tensor().data, request.get_output_tensor().data
            self._idle.put((request, *buffers))

    def __call__(self, windows: NDArray[np.uint8]) -> NDArray[np.float32]:
        request, pixels, output = slot = self._idle.get()
        try:
            pixels[:] = windows
            request.start_async()
            request.wait()
            return _two_classes(output[0], windows.shape[1]) if self._is_coarse else output.copy()
        finally:
            self._idle.put(slot)
