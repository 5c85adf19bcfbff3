"""Users' text files."""

from pathlib import Path

from bs4.dammit import UnicodeDammit
from pydantic import ValidationError

from mansard.errors import MansardError

# Tried in order, after any byte order mark: a label or two is too little for statistics to go on.
ENCODINGS = ("utf-8", "gb18030", "cp1252")


def read_text(path: Path, max_bytes: int) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise MansardError(
                f"{path} is over the limit of {max_bytes // 2**20:,} MB for such a file."
            )
        data = path.read_bytes()
    except OSError as error:
        raise MansardError(f"Cannot read {path}: {error.strerror}.") from error
    return UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or ""


def first_fault(error: ValidationError) -> str:
    fault = error.errors(include_input=False)[0]
    field = ".".join(map(str, fault["loc"]))
    message = fault["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
