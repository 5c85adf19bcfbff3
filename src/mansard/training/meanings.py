"""What each id of a training mask says, when datasets label different classes."""

import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED, ClassTable, background_of
from mansard.datasets.dataset import Sample


class Meanings:
    """Ids past the classes stand for a label that may be hiding some other class."""

    def __init__(self, samples: list[Sample], classes: ClassTable, painted_over: float) -> None:
        """A set with no background paints over what it does not label, as a road over a walker.

        `painted_over` is the credit for finding such a class there.
        """
        self.credit = np.eye(IGNORED + 1, len(classes), dtype=np.float32)
        """For each id, how right each class is, from 0 to 1."""
        self.drawn_as = np.arange(IGNORED + 1)
        """For each id, the class that was drawn."""
        background = background_of(classes)
        drawn: dict[frozenset[int], set[int | None]] = {}
        for sample in samples:
            if sample.unlabelled:
                drawn.setdefault(sample.unlabelled, set()).update(sample.present)
        vague = [
            (hidden, class_id)
            for hidden, present in drawn.items()
            for class_id in range(len(classes))
            if class_id in present and (class_id == background or background not in present)
        ]
        # Backgrounds first, since only they are sure of a spare id.
        vague.sort(key=lambda pair: pair[1] != background)
        self._ids = dict(zip(vague, range(len(classes), IGNORED), strict=False))
        for (hidden, class_id), spare in self._ids.items():
            self.credit[spare, list(hidden)] = 1 if class_id == background else painted_over
            self.credit[spare, class_id], self.drawn_as[spare] = 1, class_id

    def lookup(self, sample: Sample) -> NDArray[np.uint8]:
        ids = (self._ids.get((sample.unlabelled, own), own) for own in range(IGNORED + 1))
        return np.fromiter(ids, np.uint8)
