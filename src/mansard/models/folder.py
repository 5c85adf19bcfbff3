"""Finding and opening model folders."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError

from mansard import __version__
from mansard.errors import MansardError
from mansard.imagery.staging import digest_of, staged_folder, writing
from mansard.models.card import FORMAT_VERSION, Card
from mansard.models.share_errors import ShareErrors
from mansard.text import first_fault

CARD = "model.json"
WEIGHTS = "weights.safetensors"
ONNX = "model.onnx"
RANGES = "int8.npz"
FILES = (CARD, WEIGHTS, ONNX, RANGES, "LICENSE")
BUNDLED = Path(__file__).parent / "bundled"
MAX_CARD_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Model:
    name: str
    folder: Path
    card: Card
    imported: object = field(default=None, repr=False)
    """The temporary folder of an imported checkpoint, which lasts as long as this object."""
    origin: str | None = None
    """The id or the folder that it was imported from."""

    @property
    def is_bundled(self) -> bool:
        return self.folder.parent == BUNDLED

    @property
    def share_errors(self) -> ShareErrors | None:
        """None for a bundled model: its errors on its own data say little of anyone's site."""
        return None if self.is_bundled else self.card.share_errors

    @property
    def address(self) -> str | Path:
        """What another machine opens it by."""
        return self.origin or (self.name if self.is_bundled else self.folder.resolve())

    def digest(self, *settings: object) -> str:
        """Of this release, the model and those settings: all that a stored result depends on."""
        files = [path for name in (WEIGHTS, ONNX, RANGES) if (path := self.folder / name).exists()]
        return digest_of(files, __version__, self.card, *settings)


class _Version(BaseModel):
    format_version: int


def bundled_names() -> list[str]:
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD}"))


def find_folder(name: str | Path) -> Path | None:
    """A bare bundled name always means the bundled model; `./name` means the folder."""
    if isinstance(name, str) and name in bundled_names():
        return BUNDLED / name
    return Path(name) if (Path(name) / CARD).is_file() else None


def open_folder(folder: Path) -> Model:
    path = folder / CARD
    if path.stat().st_size > MAX_CARD_BYTES:
        raise MansardError(f"{path} is over {MAX_CARD_BYTES // 2**20} MB, so it is no model card.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        version = _Version.model_validate_json(text).format_version
        if version > FORMAT_VERSION:
            raise MansardError(
                f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade Mansard."
            )
        card = Card.model_validate_json(text)
    except ValidationError as error:
        raise MansardError(
            f"{path} is not a valid model card ({first_fault(error)}). Copy the model again."
        ) from error
    return Model(folder.resolve().name, folder, card)


def check_viewpoint(model: Model, aerial: bool, subject: Path) -> None:
    if not aerial and model.card.scale.metres_per_pixel:
        raise MansardError(
            f"{model.name} is a model of aerial imagery, and {subject} has no pixel size. Use a "
            "model of photos, such as street, or give a dataset its size with --gsd METRES."
        )
    if aerial and model.card.scale.short_side:
        raise MansardError(
            f"{model.name} was trained on photos with no pixel size, and {subject} is aerial "
            "imagery. Use another model, or train it again with --gsd METRES."
        )


def write_card(folder: Path, card: Card) -> None:
    (folder / CARD).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")


def copy_model(model: Model, card: Card, folder: Path) -> None:
    """Under another card. Its own folder will do."""
    with staged_folder(folder) as draft, writing(folder):
        for name in FILES:
            if (model.folder / name).exists():
                shutil.copyfile(model.folder / name, draft / name)
        write_card(draft, card)


def distinct_names(names: list[str], paths: list[Path]) -> list[str]:
    """Those that collide take their parent folder's name too, and then a number."""
    pairs = zip(names, paths, strict=True)
    longer = [f"{p.resolve().parent.name}/{n}" if names.count(n) > 1 else n for n, p in pairs]
    return [f"{name} ({n})" if longer.count(name) > 1 else name for n, name in enumerate(longer, 1)]
