"""Pre-labelling one image, without ever losing what a person drew."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mansard.datasets.pictures import read_picture
from mansard.datasets.rules import Rules
from mansard.errors import MansardError
from mansard.labelling import documents
from mansard.labelling.outlines import outline
from mansard.labelling.ranking import lessons
from mansard.labelling.refining import Finder, outline_prompts, snap
from mansard.labelling.renaming import renaming
from mansard.models.folder import Model
from mansard.models.scene import Scene
from mansard.runtimes.predictor import Predictor
from mansard.runtimes.segmenting import segment
from mansard.street.photos import Named
from mansard.tiling import Box

MAX_PIXELS = 130_000_000
RANKING_SIDE = 256

State = Literal["pre-labelled", "kept", "corrected", "outlined"]


class Outcome(NamedTuple):
    path: Path
    state: State
    """Written now; an earlier pre-label; the user's; or the user's, with SAM's polygons."""
    lessons: NDArray[np.float64]


@dataclass(frozen=True)
class Options:
    folder: Path
    gsd: float | None
    overwrite: bool
    look_at: Callable[[NDArray[np.uint8]], Finder] | None
    snaps: bool


class Prelabeller:
    def __init__(
        self, model: Model, predictor: Predictor, rules: Rules | None, options: Options
    ) -> None:
        self._model, self._predictor, self._options = model, predictor, options
        self.names, self._undrawn, self._lookup = renaming(model.card.classes, rules)

    def __call__(self, named: Named) -> Outcome:
        options, card = self._options, self._model.card
        picture = read_picture(named.path).with_gsd(options.gsd)
        if picture.shape[0] * picture.shape[1] > MAX_PIXELS:
            raise MansardError(f"{named.path} is over {MAX_PIXELS:,} px. Label parts of it.")
        ids, confidence = np.empty(picture.shape, np.uint8), np.empty(picture.shape, np.float32)
        with closing(picture.open()) as image:
            with closing(segment(Scene(image, card, options.gsd), self._predictor, card)) as tiles:
                for tile in tiles:
                    ids[tile.box.slices], confidence[tile.box.slices] = tile.ids, tile.confidence
            pixels, _ = image.read(Box(0, 0, *image.shape))
        sparse = (slice(None, None, max(picture.shape) // RANKING_SIDE + 1),) * 2
        taught = lessons(pixels[sparse], ids[sparse], confidence[sparse], len(card.classes))
        finder = options.look_at(pixels) if options.look_at else None

        path = options.folder / f"{named.name}.json"
        # Looked at only now, since the user may be saving files while this runs.
        for earlier in (path, named.path.with_suffix(".json")):
            if not earlier.exists():
                continue
            document, untouched = documents.read_document(earlier)
            if untouched:
                if earlier == path and not options.overwrite:
                    return Outcome(path, "kept", taught)
                continue
            shapes = outline_prompts(document["shapes"], finder) if finder else document["shapes"]
            changed = shapes != document["shapes"]
            if earlier != path:
                document["imagePath"] = documents.image_beside(path, picture, pixels)
            if changed or earlier != path:
                documents.write_document(path, document | {"shapes": shapes}, keep_old=True)
            return Outcome(path, "outlined" if changed else "corrected", taught)

        mask = self._lookup[ids]
        if finder and options.snaps:
            mask = snap(mask, finder, self._undrawn)
        drawn, name = (
            outline(mask, self.names, self._undrawn),
            documents.image_beside(path, picture, pixels),
        )
        documents.write_document(
            path, documents.prelabel(drawn, picture.shape, name, self._model.name)
        )
        return Outcome(path, "pre-labelled", taught)
