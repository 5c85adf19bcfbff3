"""What `profile` measures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    size: int
    parameters: int
    macs: int
    """Multiply-adds for one image of `size` × `size`, with each layer as it was published."""
    folded_macs: int
    runtime: str
    latency_ms: float
    fps: float
    peak_memory_mb: float
