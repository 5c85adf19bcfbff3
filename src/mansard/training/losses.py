"""Losses that ignored pixels never touch."""

import torch
from torch import Tensor


def segmentation_loss(logits: Tensor, ids: Tensor, meanings: Tensor, dice_weight: float) -> Tensor:
    """Cross-entropy, plus soft Dice over the batch. Zero when every pixel is ignored.

    `logits` are (N, classes, H, W), and `ids` (N, H, W). `meanings` (256, classes) gives the
    classes that each id allows: one, none if it is ignored, or several that are all right.
    """
    allowed = meanings[ids.long()].permute(0, 3, 1, 2).contiguous()
    choices = allowed.sum(1, keepdim=True)
    counted, truth = choices > 0, allowed & (choices == 1)
    log_probabilities = logits.contiguous().float().log_softmax(1)
    if (meanings.sum(1) > 1).any():
        right = log_probabilities.masked_fill(counted & ~allowed, -torch.inf).logsumexp(1, True)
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
