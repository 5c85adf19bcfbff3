"""What is wrong with a dataset, gathered so that one check can name it all."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from mansard.errors import MansardError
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

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, from every core. An item that is refused is recorded and left out."""

        def attempt(item: Item) -> Result | MansardError:
            try:
                return function(item)
            except MansardError as refusal:
                return refusal

        for result in ordered_map(attempt, items, core_count(), ahead=4 * core_count()):
            if isinstance(result, MansardError):
                self.faults.append(str(result))
            else:
                yield result

    def refuse_faults(self) -> None:
        if faults := list(dict.fromkeys(self.faults)):
            more = f"\n`mansard dataset check` lists all {len(faults)} faults."
            raise MansardError(faults[0] + (more if len(faults) > 1 else ""))
