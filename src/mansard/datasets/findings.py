"""What is wrong with a dataset, gathered so that one check can name it all."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

from mansard.errors import ClusterError, MansardError
from mansard.workers import core_count, ordered_map

Item = TypeVar("Item")
Result = TypeVar("Result")


class Findings:
    def __init__(self) -> None:
        self.faults: list[str] = []
        """These would make training or scoring wrong, so they stop it."""
        self.warnings: list[str] = []

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Record a refusal and go on."""
        try:
            yield
        except MansardError as refusal:
            self.faults.append(str(refusal))

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        threads: int | None = None,
        abandon: Callable[[], None] | None = None,
    ) -> Generator[Result, None, None]:
        """Results in order, from several threads. A refused item is recorded and left out."""

        def attempt(item: Item) -> Result | MansardError:
            try:
                return function(item)
            except ClusterError:
                raise
            except MansardError as refusal:
                return refusal

        threads = threads or core_count()
        with closing(ordered_map(attempt, items, threads, 2 * threads, abandon)) as results:
            for result in results:
                if isinstance(result, MansardError):
                    self.faults.append(str(result))
                else:
                    yield result

    def refuse_faults(self) -> None:
        if faults := list(dict.fromkeys(self.faults)):
            more = f"\n`mansard dataset check` lists all {len(faults)} faults."
            raise MansardError(faults[0] + (more if len(faults) > 1 else ""))
