"""Run a function over items on several threads, or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, TypeVar

from mansard.errors import ClusterError, MansardError, missing_extra

CONNECT_SECONDS, WORKER_SECONDS = 10, 60

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[float, str], None]
"""Called with the part of the job that is done, from 0 to 1, and a short status."""


def no_progress(done: float, status: str) -> None:
    """The default `Progress`."""


def part_of(progress: Progress, index: int, count: int) -> Progress:
    """For one of several equal parts of a job."""
    return lambda done, status: progress((index + done) / count, status)


def launched_processes() -> int:
    """How many a launcher such as torchrun started, of which this is one."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def is_first_process() -> bool:
    return launched_processes() == 1 or os.environ.get("RANK") == "0"


def core_count() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    ahead: int,
    abandon: Callable[[], None] | None = None,
) -> Generator[Result, None, None]:
    """Results in the items' order. At most `ahead` wait in memory for a slow consumer.

    `abandon` is called at the end, to free any thread that is waiting on something slow.
    """
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if abandon:
            abandon()
        pool.shutdown(cancel_futures=True)


class Cluster:
    """A Dask scheduler's workers. It runs a task again elsewhere if its worker is lost."""

    def __init__(self, address: str) -> None:
        if not find_spec("distributed"):
            raise missing_extra("--scheduler", "cluster")
        from distributed import Client

        self._address = address
        try:
            self._client: Any = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise MansardError(
                f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
            ) from error
        with suppress(TimeoutError):
            self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
        self._workers = self._client.nthreads()
        if not self._workers:
            self.close()
            raise MansardError(f"{address} has no worker. Start one with `dask worker {address}`.")
        self.slots: int = 2 * sum(self._workers.values()) + 2
        """How many tasks to have under way, so that no worker waits, nor one that joins later."""

    def __str__(self) -> str:
        return f"{len(self._workers)} Dask worker(s)"

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        from distributed import KilledWorker

        try:
            result: Result = self._client.submit(function, *arguments, pure=False).result()
        except (KilledWorker, CancelledError, OSError) as error:
            raise ClusterError(
                f"The cluster at {self._address} lost a task ({type(error).__name__}). See its "
                "workers' logs and memory, then run again: finished work is kept."
            ) from error
        return result

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        def run(item: Item) -> Result:
            return self.run(function, item)

        return ordered_map(run, items, self.slots, self.slots, abandon=self.close)

    def close(self) -> None:
        self._client.close()
