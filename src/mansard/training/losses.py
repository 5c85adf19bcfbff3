"""Losses that ignored pixels never touch."""

import torch
from torch import Tensor
from torch.nn import functional

from mansard.training.seams import SEAM, UNSURE

UNSURE_WEIGHT = 0.2
SEAM_BOOST = 4  # a wall is cut only if all of it is found, so a miss costs more


def definite(meanings: Tensor) -> Tensor:
    """For each id, the one class that is wholly right, if there is just one."""
    wholly = meanings == 1
    return wholly & (wholly.sum(1, keepdim=True) == 1)


def segmentation_loss(logits: Tensor, ids: Tensor, meanings: Tensor, dice_weight: float) -> Tensor:
    """Cross-entropy, plus soft Dice over the batch. Zero when every pixel is ignored.

    `logits` are (N, classes, H, W), and `ids` (N, H, W). `meanings` (256, classes) says how
    right each class is for each id, from 0 to 1. An ignored id has all zeros.
    """

    def per_pixel(table: Tensor) -> Tensor:
        return table[ids.long()].permute(0, 3, 1, 2).contiguous()

    allowed, truth = per_pixel(meanings > 0), per_pixel(definite(meanings))
    counted = allowed.any(1, keepdim=True)
    log_probabilities = logits.contiguous().float().log_softmax(1)
    if (meanings.sum(1) > 1).any():
        credit = torch.where(meanings.any(1, keepdim=True), meanings.log(), 0)
        right = (log_probabilities + per_pixel(credit)).logsumexp(1, keepdim=True)
    else:
        right = log_probabilities * truth
    loss = -(right * counted).sum() / counted.sum().clamp(min=1)
    if dice_weight:
        probabilities = log_probabilities.exp() * (counted & (truth | ~allowed))
        axes = (0, 2, 3)
        shared = (probabilities * truth).sum(axes)
        dice = (2 * shared + 1) / (probabilities.sum(axes) + truth.sum(axes) + 1)
        loss = loss + dice_weight * (1 - dice.mean())
    return loss


def seam_loss(logits: Tensor, seams: Tensor, counted: Tensor) -> Tensor:
    """Cross-entropy plus soft Dice, which keeps so rare a class alive. Logits are (N, 1, H, W)."""
    logits, truth = logits[:, 0].float(), (seams == SEAM).float()
    weights = torch.where(seams == UNSURE, UNSURE_WEIGHT, 1) * counted
    entropy = functional.binary_cross_entropy_with_logits(
        logits, truth, weights * (1 + SEAM_BOOST * truth)
    )
    found = logits.sigmoid() * weights
    return entropy + 1 - (2 * (found * truth).sum() + 1) / (found + truth * weights).sum().add(1)
