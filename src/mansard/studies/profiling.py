"""A network's size, cost and speed."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from mansard.networks.contract import Network
from mansard.runtimes.predictor import Predictor
from mansard.studies.cost import Cost


def count_macs(network: Network, size: int) -> int:
    """Multiply-adds in the convolutions, linear layers and attention, for one square image."""
    # The counter does not see inside the CPU's fused attention kernel.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        # It also fails on a view of a trainable weight, such as Mask2Former's queries.
        network.eval().requires_grad_(False)(torch.zeros(1, 3, size, size))
    return int(counter.get_total_flops()) // 2


@dataclass
class Peak:
    bytes: int = 0


@contextmanager
def peak_memory(device: str) -> Iterator[Peak]:
    """The most that the block adds to the GPU's allocations, or else to the process."""
    peak = Peak()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        yield peak
        peak.bytes = torch.cuda.max_memory_allocated() - before
        return

    process, finished = psutil.Process(), threading.Event()
    before = process.memory_info().rss

    def watch() -> None:
        while not finished.wait(0.005):
            peak.bytes = max(peak.bytes, process.memory_info().rss - before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        finished.set()
        watcher.join()


def median_seconds(predictor: Predictor, size: int, warmup: int, runs: int) -> float:
    """For one window, from pixels in memory to probabilities in memory."""
    window = np.random.default_rng(0).integers(256, size=(1, size, size, 3), dtype=np.uint8)
    times = []
    for _ in range(warmup + runs):
        began = time.perf_counter()
        predictor(window)
        times.append(time.perf_counter() - began)
    return statistics.median(times[warmup:])


def cost_of(
    network: Network, load: Callable[[], Predictor], size: int, warmup: int, runs: int, device: str
) -> Cost:
    with peak_memory(device) as peak:
        predictor = load()
        seconds = median_seconds(predictor, size, warmup, runs)
    return Cost(
        size=size,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        macs=count_macs(network, size),
        folded_macs=count_macs(network.folded(), size),
        runtime=predictor.description,
        latency_ms=1000 * seconds,
        fps=1 / seconds,
        peak_memory_mb=peak.bytes / 1e6,
    )
