"""The whole loss of a network, by its recipe."""

import torch
from torch import Tensor

from mansard.classes import IGNORED, ClassTable, background_of
from mansard.networks.contract import Outputs
from mansard.training.cdcc import contrastive_loss, sample_features
from mansard.training.losses import definite, seam_loss, segmentation_loss
from mansard.training.mask_losses import Truths, mask_loss
from mansard.training.recipe import Recipe

SEAM_WEIGHT = 0.5


class Objective:
    def __init__(self, recipe: Recipe, classes: ClassTable, meanings: Tensor) -> None:
        self._recipe, self._meanings = recipe, meanings
        self._truths = Truths.of(meanings, background_of(classes))
        sure = definite(meanings)
        self._class_of = torch.where(sure.any(1), sure.byte().argmax(1), IGNORED)
        self._foreground = torch.zeros(len(meanings), dtype=torch.bool, device=meanings.device)
        self._foreground[[entry.id for entry in classes if entry.role != "background"]] = True

    def __call__(self, outputs: Outputs, ids: Tensor, seams: Tensor) -> Tensor:
        recipe = self._recipe
        if outputs.scores is None:
            loss = mask_loss(outputs, ids, self._truths, recipe.points)
        else:
            step = ids.shape[1] // outputs.scores.shape[2]
            centres = ids[:, step // 2 :: step, step // 2 :: step]
            loss = segmentation_loss(outputs.scores, centres, self._meanings, recipe.dice_weight)
        if outputs.seams is not None:
            loss = loss + SEAM_WEIGHT * seam_loss(outputs.seams, seams, ids != IGNORED)
        if recipe.cdcc_weight:  # eq. 8
            samples = sample_features(
                outputs.features, self._class_of[ids.long()], self._foreground
            )
            loss = loss + recipe.cdcc_weight * contrastive_loss(*samples)
        return loss
