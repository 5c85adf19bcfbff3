"""One optimisation step, on whatever device Accelerate was given."""

from contextlib import nullcontext
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from mansard.models.card import Card
from mansard.networks.contract import Network, Outputs
from mansard.networks.dinov2 import Dinov2
from mansard.runtimes.pytorch import normalise
from mansard.training.batches import Batch
from mansard.training.objective import Objective
from mansard.training.recipe import Recipe

# Learnt codes of places and queries, which Swin and Mask2Former keep from decaying.
UNDECAYED = ("offset_bias", "positions", "class_token", "_codes", "queries")
SEED_STRIDE = 1_000_003


def learning_rate(recipe: Recipe, done: float) -> float:
    """The rate when `done`, from 0 to 1, of the run has passed."""
    warm = min(1, max(done / recipe.warmup, 0.02)) if recipe.warmup else 1
    return float(recipe.learning_rate * warm * max(1 - done, 0) ** recipe.decay_power)


class _Trainee(nn.Module):
    """Accelerate wraps `forward`, and training wants more of a network than its scores."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, encoded: list[Tensor] | None) -> Outputs:
        return self.network.outputs(images, encoded)


def _share_of_rate(name: str, network: Network, recipe: Recipe) -> float:
    if not name.startswith("backbone."):
        return 1
    if not isinstance(network.backbone, Dinov2) or name.startswith("backbone.norm."):
        return recipe.backbone_rate
    block = int(name.split(".")[2]) if name.startswith("backbone.blocks.") else -1
    return recipe.backbone_rate * recipe.layer_decay ** (len(network.backbone.blocks) - 1 - block)


def _parameter_groups(network: Network, recipe: Recipe) -> list[dict[str, Any]]:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            share = _share_of_rate(name, network, recipe)
            decays = parameter.ndim > 1 and not name.endswith(UNDECAYED)
            groups.setdefault((share, recipe.weight_decay * decays), []).append(parameter)
    return [
        {"params": parameters, "share": share, "weight_decay": decay}
        for (share, decay), parameters in groups.items()
    ]


class Stepper:
    def __init__(
        self,
        accelerator: Accelerator,
        network: Network,
        recipe: Recipe,
        card: Card,
        meanings: Tensor,
    ) -> None:
        self._accelerator, self._recipe, self._card = accelerator, recipe, card
        self._objective = Objective(recipe, card.classes, meanings.to(accelerator.device))
        self._backbone = network.backbone
        network.to(accelerator.device).train()
        if recipe.frozen:
            network.backbone.eval().requires_grad_(False)
        elif recipe.frozen_blocks and isinstance(network.backbone, Dinov2):
            network.backbone.freeze(recipe.frozen_blocks)
        for parameter in network.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        optimiser = torch.optim.AdamW(_parameter_groups(network, recipe), fused=True)
        self._trainee, self.optimiser = accelerator.prepare(_Trainee(network), optimiser)
        # The zero is for networks with no batch norm: PyTorch refuses an empty list.
        self._statistics = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        self._statistics.append(torch.zeros(1, device=accelerator.device))
        self._sound_statistics = [buffer.clone() for buffer in self._statistics]

    def freeze_norms(self) -> None:
        """From now on they use their running statistics, as they will once the model is in use."""
        for module in self._trainee.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.training = False

    def _images(self, pixels: Tensor) -> Tensor:
        return normalise(
            pixels.to(self._accelerator.device, non_blocking=True), self._card.normalisation
        )

    def encode(self, pixels: Tensor) -> list[Tensor]:
        with torch.no_grad(), self._accelerator.autocast():
            return list(self._backbone(self._images(pixels)))

    def _loss(self, batch: Batch, rows: slice) -> Tensor:
        device = self._accelerator.device
        kind = torch.bfloat16 if self._accelerator.mixed_precision == "bf16" else torch.float32
        encoded = batch.encoded and [level[rows].to(device, kind) for level in batch.encoded]
        outputs = self._trainee(self._images(batch.pixels[rows]), encoded)
        ids, seams = (part[rows].to(device, non_blocking=True) for part in (batch.ids, batch.seams))
        return self._objective(outputs, ids, seams)

    def __call__(self, batch: Batch, rate: float, seed: int) -> float | None:
        """The loss, or None if it was not finite and nothing was changed.

        `batch` is this process's share of the whole.
        """
        accelerator, parts = self._accelerator, self._recipe.accumulate
        size, loss = len(batch.ids) // parts, torch.zeros((), device=accelerator.device)
        self.optimiser.zero_grad()
        for part in range(parts):
            # So dropout is the same after a resume, and however the batch is shared out.
            torch.manual_seed(
                (seed + SEED_STRIDE * (accelerator.process_index * parts + part)) % 2**64
            )
            with nullcontext() if part == parts - 1 else accelerator.no_sync(self._trainee):
                share = self._loss(batch, slice(part * size, (part + 1) * size)) / parts
                accelerator.backward(share)
            loss += share.detach()
        spoilt = 0 * torch.nn.utils.get_total_norm(self._statistics)
        loss = accelerator.reduce(loss + spoilt, "mean")
        parameters = [p for p in self._trainee.parameters() if p.grad is not None]
        norm = torch.nn.utils.get_total_norm([p.grad for p in parameters])
        if not (loss + norm).isfinite():
            # The forward pass has already spoilt the batch norms' running statistics.
            torch._foreach_copy_(self._statistics, self._sound_statistics)
            return None
        torch._foreach_copy_(self._sound_statistics, self._statistics)
        if self._recipe.clip:
            torch.nn.utils.clip_grads_with_norm_(parameters, self._recipe.clip, norm)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["share"]
        self.optimiser.step()
        return float(loss)
