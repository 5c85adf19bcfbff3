"""Segment Anything (Kirillov and others, 2023), through transformers."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from mansard.errors import MansardError
from mansard.imagery.photo import resized
from mansard.models.card import Normalisation
from mansard.runtimes.pytorch import normalise


class Sam:
    def __init__(self, name: str, device: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            load: Any = transformers.SamModel.from_pretrained
            self.network = load(name, use_safetensors=True).to(device).eval()
        except (OSError, ValueError, RuntimeError) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise MansardError(f"Cannot load SAM from {name}: {reason}.") from error
        self.side: int = self.network.config.vision_config.image_size
        self.device, self.turn = device, threading.Lock()

    def look_at(self, pixels: NDArray[np.uint8]) -> "Sight":
        return Sight(self, pixels)


class Sight:
    """One image. It is embedded at the first question, and every later one is cheap."""

    def __init__(self, sam: Sam, pixels: NDArray[np.uint8]) -> None:
        self._sam, self._pixels = sam, pixels
        self.shape = (pixels.shape[0], pixels.shape[1])
        self._zoom = sam.side / max(self.shape)
        self._small = (
            max(round(self.shape[0] * self._zoom), 1),
            max(round(self.shape[1] * self._zoom), 1),
        )

    @cached_property
    def _embedding(self) -> Any:
        small = torch.tensor(resized(self._pixels, self._small)[None], device=self._sam.device)
        spare = (0, self._sam.side - self._small[1], 0, self._sam.side - self._small[0])
        images = torch.nn.functional.pad(normalise(small, Normalisation()), spare)
        return self._sam.network.get_image_embeddings(images)

    def find(
        self, box: Sequence[float] | None = None, points: Sequence[Sequence[float]] = ()
    ) -> NDArray[np.bool_]:
        """What lies in a box (left, top, right, bottom), or under some points, or both."""
        sam, prompts = self._sam, {}
        if box is not None:
            prompts["input_boxes"] = self._zoom * torch.tensor([[box]], dtype=torch.float32)
        if len(points):
            prompts["input_points"] = self._zoom * torch.tensor([[points]], dtype=torch.float32)
            prompts["input_labels"] = torch.ones(1, 1, len(points), dtype=torch.long)
        with sam.turn, torch.inference_mode():
            found = sam.network(
                image_embeddings=self._embedding,
                # One point may mean a part or the whole, so then SAM offers three and rates them.
                multimask_output=box is None and len(points) == 1,
                **{name: prompt.to(sam.device) for name, prompt in prompts.items()},
            )
            logits = found.pred_masks[0, 0, found.iou_scores[0, 0].argmax()].cpu().numpy()
        square = resized(logits, (sam.side, sam.side))
        return np.asarray(resized(square[: self._small[0], : self._small[1]], self.shape) > 0)
