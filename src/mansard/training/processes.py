"""Accelerate's device, precision and processes."""

import atexit
import gc
from datetime import timedelta
from typing import TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import broadcast_object_list

from mansard.runtimes.openvino_cpu import has_bfloat16
from mansard.training.recipe import Recipe
from mansard.workers import launched_processes

Value = TypeVar("Value")
PATIENCE = timedelta(hours=6)  # the others wait while the first validates


def _has_bfloat16(device: str) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and has_bfloat16()


@atexit.register
def _leave_group() -> None:
    """While Python still runs: a thread of the group that outlives it aborts the process."""
    if launched_processes() > 1 and torch.distributed.is_initialized():
        gc.collect()
        torch.distributed.destroy_process_group()


def make_accelerator(device: str, recipe: Recipe) -> Accelerator:
    # Accelerate keeps its device for the whole process, which would bind a notebook's later runs.
    AcceleratorState._reset_state(reset_partial_state=True)
    handlers = [
        InitProcessGroupKwargs(backend="gloo" if device == "cpu" else None, timeout=PATIENCE),
        # A crop with no labels reaches none of Mask2Former's queries.
        DistributedDataParallelKwargs(find_unused_parameters=True),
    ]
    return Accelerator(
        cpu=device == "cpu",
        mixed_precision="bf16" if recipe.mixed_precision and _has_bfloat16(device) else "no",
        kwargs_handlers=handlers if launched_processes() > 1 else None,
    )


def from_first_process(value: Value | None) -> Value:
    shared: list[Value] = broadcast_object_list([value]) if launched_processes() > 1 else [value]  # type: ignore[list-item]
    return shared[0]
