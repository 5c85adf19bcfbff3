"""Losses that ignored pixels never touch."""

import torch
from torch import Tensor

from mansard.classes import IGNORED


def segmentation_loss(logits: Tensor, ids: Tensor, dice_weight: float) -> Tensor:
    """Cross-entropy, plus soft Dice over the batch. Zero when every pixel is ignored.

    `logits` are (N, classes, H, W), and `ids` (N, H, W).
    """
    counted = (ids != IGNORED)[:, None]
    truth = ids[:, None] == torch.arange(logits.shape[1], device=ids.device)[:, None, None]
    log_probabilities = logits.contiguous().float().log_softmax(1)
    loss = -(log_probabilities * truth).sum() / counted.sum().clamp(min=1)
    if dice_weight:
        probabilities = log_probabilities.exp() * counted
        axes = (0, 2, 3)
        shared = (probabilities * truth).sum(axes)
        dice = (2 * shared + 1) / (probabilities.sum(axes) + truth.sum(axes) + 1)
        loss = loss + dice_weight * (1 - dice.mean())
    return loss
