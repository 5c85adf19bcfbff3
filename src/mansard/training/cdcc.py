"""CDCC: the class-discriminative contrastive constraint (Hg-Mask2Former++, section 3.3)."""

import torch
from torch import Tensor
from torch.nn import functional

PER_CLASS = 32
TEMPERATURE = 0.1


def sample_features(features: Tensor, ids: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
    """Up to 32 features (N, C) of each class in each image, and their ids (N).

    `counted` (256) is false for the background, and for ids that are no one class.
    """
    step = ids.shape[1] // features.shape[2]
    small = ids[:, ::step, ::step].flatten(1).long()
    images, places = counted[small].nonzero(as_tuple=True)
    # Shuffled and then sorted by image and class, so that the first of each run are a random draw.
    shuffle = torch.randperm(len(images), device=ids.device)
    runs, order = (images * len(counted) + small[images, places])[shuffle].sort(stable=True)
    rank = torch.arange(len(runs), device=ids.device) - torch.searchsorted(runs, runs)
    chosen = shuffle[order[rank < PER_CLASS]]
    images, places = images[chosen], places[chosen]
    return features.flatten(2)[images, :, places], small[images, places]


def contrastive_loss(features: Tensor, labels: Tensor) -> Tensor:
    """Equation 7. Zero when no anchor has a positive."""
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    positives = (labels[:, None] == labels) & ~itself
    anchors = positives.any(1)
    if not anchors.any():
        return features.sum() * 0
    unit = functional.normalize(features, dim=1)
    likeness = unit @ unit.T / TEMPERATURE
    log_shares = likeness - likeness.masked_fill(itself, -torch.inf).logsumexp(1, keepdim=True)
    return -((log_shares * positives).sum(1)[anchors] / positives.sum(1)[anchors]).mean()
