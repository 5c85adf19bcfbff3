"""From a model's classes to the user's."""

import logging

import numpy as np
from numpy.typing import NDArray

from mansard.classes import IGNORED, ClassTable, background_of, ids_by_key, name_key
from mansard.datasets.rules import Rules
from mansard.errors import MansardError

log = logging.getLogger(__name__)


def renaming(model: ClassTable, rules: Rules | None) -> tuple[list[str], int, NDArray[np.uint8]]:
    """The names to draw, the id that is left undrawn, and a lookup from the model's ids.

    A class goes by its name, or else the class file's say, or else the one class of its role.
    """
    table = rules.legend().classes if rules and rules.classes else model
    names, undrawn = [entry.name for entry in table], background_of(table)
    if undrawn is None:
        names, undrawn = [*names, "background"], len(names)
    given = {**rules.merge, **rules.prelabel} if rules else {}
    says = {name_key(source): target for source, target in given.items()}
    names += [
        n
        for n in dict.fromkeys(says.values())
        if table is model and name_key(n) not in ids_by_key(model)
    ]
    ids = {name_key(name): index for index, name in enumerate(names)}

    lookup = np.full(IGNORED + 1, undrawn, np.uint8)
    for entry in model:
        alike = [other.id for other in table if entry.role and other.role == entry.role]
        target = says.get(name_key(entry.name), entry.name)
        lookup[entry.id] = ids.get(name_key(target), alike[0] if len(alike) == 1 else undrawn)
    if rules and (lookup == undrawn).all():
        raise MansardError(
            f"{rules.origin} has none of the model's classes: {', '.join(e.name for e in model)}. "
            "Say what to draw them as, under [prelabel] in a class file."
        )
    if changes := [
        f"{e.name} as {names[lookup[e.id]]}" for e in model if names[lookup[e.id]] != e.name
    ]:
        log.info("Drawing %s.", ", ".join(changes))
    return names, undrawn, lookup
