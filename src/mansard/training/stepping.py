"""One optimisation step, on whatever device Accelerate was given."""

from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch import Tensor

from mansard.models.card import Card
from mansard.networks.contract import Network
from mansard.runtimes.openvino_cpu import has_bfloat16
from mansard.runtimes.pytorch import normalise
from mansard.training.losses import segmentation_loss
from mansard.training.recipe import Recipe

DECAY_POWER = 1.0  # SegFormer's polynomial schedule


def _has_bfloat16(device: str) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and has_bfloat16()


def make_accelerator(device: str, recipe: Recipe) -> Accelerator:
    # Accelerate keeps its device for the whole process, which would bind a notebook's later runs.
    AcceleratorState._reset_state(reset_partial_state=True)
    return Accelerator(
        cpu=device == "cpu",
        mixed_precision="bf16" if recipe.mixed_precision and _has_bfloat16(device) else "no",
    )


def learning_rate(recipe: Recipe, done: float) -> float:
    """The rate when `done`, from 0 to 1, of the run has passed."""
    warm = min(1, max(done / recipe.warmup, 0.02)) if recipe.warmup else 1
    return float(recipe.learning_rate * warm * max(1 - done, 0) ** DECAY_POWER)


class Stepper:
    def __init__(
        self,
        accelerator: Accelerator,
        network: Network,
        recipe: Recipe,
        card: Card,
        meanings: Tensor,
    ) -> None:
        self._meanings = meanings.to(accelerator.device)
        self._accelerator, self._recipe, self._card = accelerator, recipe, card
        network.to(accelerator.device).train()
        for parameter in network.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        groups: list[dict[str, Any]] = [
            {"params": [p for p in network.parameters() if p.ndim > 1]},
            {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0},
        ]
        optimiser = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        self._network, self.optimiser = accelerator.prepare(network, optimiser)
        self._statistics = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        self._sound_statistics = [buffer.clone() for buffer in self._statistics]

    def __call__(self, pixels: Tensor, ids: Tensor, rate: float) -> float | None:
        """The batch's loss, or None if it was not finite and nothing was changed."""
        device = self._accelerator.device
        images = normalise(pixels.to(device, non_blocking=True), self._card.normalisation)
        logits = self._network(images)
        loss = segmentation_loss(
            logits, ids.to(device, non_blocking=True), self._meanings, self._recipe.dice_weight
        )
        self.optimiser.zero_grad()
        self._accelerator.backward(loss)
        gradients = [p.grad for p in self._network.parameters() if p.grad is not None]
        if not (loss + torch.nn.utils.get_total_norm(gradients + self._statistics)).isfinite():
            # The forward pass has already spoilt the batch norms' running statistics.
            torch._foreach_copy_(self._statistics, self._sound_statistics)
            return None
        torch._foreach_copy_(self._sound_statistics, self._statistics)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        return loss.item()
