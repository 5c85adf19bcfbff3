"""What was found in one tile, and its form on disk and between machines: arrays, no pickles."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import IO, Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import shapely
from numpy.typing import NDArray

from mansard.aerial.drafting import Buildings
from mansard.aerial.regions import Regions, Rim
from mansard.aerial.tracing import Geometries
from mansard.tiling import Box


class Finds(NamedTuple):
    finished: Buildings
    near_edge: Regions
    """Whole, but to be drawn once their neighbours in other tiles are known."""
    rim: Rim


class Patch(NamedTuple):
    box: Box
    seen: Geometries
    finds: dict[int, Finds]
    """By class id."""
    ids: NDArray[np.uint8] | None
    probabilities: NDArray[np.float16] | None


def _arrays(patch: Patch) -> Iterator[Any]:
    yield from (patch.box, patch.seen, list(patch.finds))
    yield from (() if plane is None else plane for plane in (patch.ids, patch.probabilities))
    for finished, near_edge, rim in patch.finds.values():
        yield from (*finished, *vars(near_edge).values(), *vars(rim.regions).values(), *rim.sides)


def _patch(arrays: Iterator[Any]) -> Patch:
    def take(count: int) -> list[Any]:
        return list(itertools.islice(arrays, count))

    box, seen, class_ids, *planes = take(5)
    finds = {
        class_id: Finds(
            Buildings(*take(2)), Regions(*take(4)), Rim(Regions(*take(4)), tuple(take(4)))
        )
        for class_id in class_ids.tolist()
    }
    return Patch(Box(*box.tolist()), seen, finds, *(p if p.size else None for p in planes))


def recorded(patches: Iterable[Patch], stream: IO[bytes]) -> Generator[Patch, None, None]:
    """The same patches, each written to the stream as it passes."""
    with ZipFile(stream, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for number, patch in enumerate(patches):
            for index, array in enumerate(map(np.asarray, _arrays(patch))):
                is_shapes = array.dtype == object
                with archive.open(f"{number}/{index}.{'wkb' if is_shapes else 'npy'}", "w") as part:
                    if is_shapes:
                        part.write(shapely.to_wkb(shapely.geometrycollections([*array, None])))
                    else:
                        np.save(part, array, allow_pickle=False)
            yield patch


def replayed(stream: IO[bytes]) -> Generator[Patch, None, None]:
    with ZipFile(stream) as archive:

        def load(name: str) -> Any:
            with archive.open(name) as part:
                if name.endswith(".wkb"):
                    return shapely.get_parts(shapely.from_wkb(part.read()))
                return np.lib.format.read_array(part)

        for _, names in itertools.groupby(archive.namelist(), lambda name: name.split("/")[0]):
            yield _patch(map(load, names))
