"""A run's folder: its settings, its last and best state, and its logs."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from mansard.errors import MansardError
from mansard.imagery.staging import staged, writing

RUN_FOLDER = "training"
FORMAT_VERSION = 1


@dataclass
class Tally:
    step: int = 0
    seconds: float = 0
    skipped: int = 0
    validations: int = 0
    validated_step: int = 0
    best_step: int = 0
    best_miou: float = -1
    curve: list[tuple[int, float]] = field(default_factory=list)
    """Each validation's step and mIoU."""


class Run:
    def __init__(self, model_folder: Path) -> None:
        self.folder = model_folder / RUN_FOLDER
        self.logs = self.folder / "logs"
        self.settings = self.folder / "settings.json"
        self.last = self.folder / "last.pt"

    def begin(self, settings: dict[str, Any]) -> None:
        """Forget any earlier run."""
        with writing(self.folder):
            self.last.unlink(missing_ok=True)
            shutil.rmtree(self.logs, ignore_errors=True)
            with staged(self.settings) as draft:
                draft.write_text(json.dumps(settings, indent=2), encoding="utf-8")

    def check_same(self, settings: dict[str, Any]) -> None:
        try:
            earlier = json.loads(self.settings.read_bytes())
        except (OSError, ValueError) as error:
            raise self._damaged(self.settings) from error
        now = json.loads(json.dumps(settings))
        if changed := [key for key in earlier if earlier[key] != now.get(key)]:
            raise MansardError(
                f"The run in {self.folder} began with other {', '.join(changed)}. Resume it with "
                f"the options in {self.settings.name}, or start again with --overwrite."
            )

    def save(self, tally: Tally, **states: Any) -> None:
        """One file holds all, so that a kill cannot leave the best state ahead of the last."""
        with staged(self.last) as draft, writing(self.last, RuntimeError):
            torch.save({"format_version": FORMAT_VERSION, "tally": asdict(tally), **states}, draft)

    def load(self) -> tuple[Tally, dict[str, Any]]:
        try:
            states: dict[str, Any] = torch.load(self.last, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, UnpicklingError) as error:
            raise self._damaged(self.last) from error
        return Tally(**states["tally"]), states

    @staticmethod
    def _damaged(path: Path) -> MansardError:
        return MansardError(f"{path} is missing or damaged. Start again with --overwrite.")
