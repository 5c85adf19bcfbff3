"""Things kept by their place in a scene: in memory while they are few, and then on disk."""

import tempfile
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

MEMORY_BYTES = 32 * 2**20


class Spool:
    """Chunks of bytes on named shelves, each with its left, top, right and bottom. Close it."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self._turn = threading.Lock()
        self._shelves: dict[Any, list[tuple[float, ...]]] = {}

    def close(self) -> None:
        self._file.close()

    def put(self, shelf: Any, bounds: Any, data: bytes) -> None:
        with self._turn:
            self._shelves.setdefault(shelf, []).append((*bounds, self._file.seek(0, 2), len(data)))
            self._file.write(data)

    def bounds(self, shelf: Any) -> NDArray[np.float64]:
        return np.array(self._shelves.get(shelf, ()), float).reshape(-1, 6)[:, :4]

    def get(self, shelf: Any, index: int) -> bytes:
        *_, start, size = self._shelves[shelf][index]
        with self._turn:
            self._file.seek(int(start))
            return self._file.read(int(size))


def by_distance(bounds: NDArray[np.float64], place: Any) -> Iterator[tuple[int, float]]:
    """Each chunk's index and the gap between its bounds and these, the nearest first."""
    apart = np.maximum(np.maximum(bounds[:, :2] - place[2:], place[:2] - bounds[:, 2:]), 0)
    gaps = np.hypot(*apart.T)
    return ((int(index), gaps[index]) for index in np.argsort(gaps, kind="stable"))
