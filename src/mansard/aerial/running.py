"""The patches of every block: from an earlier run, from a cluster, or made here."""

import io
import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path

from mansard.aerial.patches import Patch, recorded, replayed
from mansard.imagery.staging import staged, writing
from mansard.tiling import Box

log = logging.getLogger(__name__)


class BlockStore:
    """Finished blocks, under a key that changes if the input, the model or an option does."""

    def __init__(self, folder: Path, key: str) -> None:
        self._folder, self._key = folder, key[:32]

    def _path(self, block: Box) -> Path:
        return self._folder / f"{self._key}-{'-'.join(map(str, block))}.zip"

    def lacking(self, blocks: list[Box]) -> list[Box]:
        lacking = [block for block in blocks if not self._path(block).exists()]
        if kept := len(blocks) - len(lacking):
            log.info(
                "%d of %d blocks were mapped by a run that was interrupted.", kept, len(blocks)
            )
        return lacking

    def patches(
        self, block: Box, make: Callable[[Box], Generator[Patch, None, None]]
    ) -> Generator[Patch, None, None]:
        path = self._path(block)
        if path.exists():
            with path.open("rb") as stream:
                yield from replayed(stream)
            return
        with (
            staged(path) as draft,
            writing(path),
            draft.open("wb") as stream,
            closing(make(block)) as patches,
        ):
            yield from recorded(patches, stream)


def received(results: Iterator[bytes]) -> Callable[[Box], Generator[Patch, None, None]]:
    """A maker of patches from a cluster's results, which come in the order that they are asked."""
    return lambda block: replayed(io.BytesIO(next(results)))
