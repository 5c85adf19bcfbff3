"""Mask2Former's loss: match queries to the classes present, then compare them at sampled points."""

from typing import NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from mansard.networks.contract import Outputs
from mansard.training.losses import definite

CLASS_WEIGHT, MASK_WEIGHT, DICE_WEIGHT = 2.0, 5.0, 5.0
NO_OBJECT_WEIGHT = 0.1
OVERSAMPLING = 3
UNCERTAIN_SHARE = 0.75
VAGUE_BACKGROUND = 0.5


class Truths(NamedTuple):
    """For each class and each id of a mask, (classes, 256)."""

    target: Tensor
    weight: Tensor
    """0 where the id says nothing of the class."""
    hidden: Tensor
    """Whether the id may be hiding the class."""

    @classmethod
    def of(cls, meanings: Tensor, background: int | None) -> "Truths":
        sure = definite(meanings).T
        hidden, target = (meanings.T > 0) & ~sure, sure.float()
        if background is not None:
            # Half sure, so that it wins unless a query is confident of a class that it hides.
            target[background] += VAGUE_BACKGROUND * hidden[background]
            hidden[background] = False
        return cls(target, ((meanings > 0).any(1) & ~hidden).float(), hidden)


def _at(maps: Tensor, points: Tensor) -> Tensor:
    """Maps (N, C, H, W) at points (N, P, 2), as x and y from 0 to 1. Gives (N, C, P)."""
    return functional.grid_sample(maps, 2 * points[:, None] - 1, align_corners=False)[:, :, 0]


def _ids_at(ids: Tensor, images: Tensor, points: Tensor) -> Tensor:
    _, height, width = ids.shape
    rows = (points[..., 1] * height).long().clamp(max=height - 1)
    columns = (points[..., 0] * width).long().clamp(max=width - 1)
    return ids[images[:, None], rows, columns].long()


def matching_costs(classes: Tensor, masks: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """(Q, T), from probabilities (Q, T), mask logits (Q, P), and the truths (T, P)."""
    positive = target * weight
    entropy = functional.softplus(masks) @ weight.T - masks @ positive.T
    probabilities = masks.sigmoid()
    total = probabilities @ weight.T + positive.sum(1)
    dice = 1 - (2 * probabilities @ positive.T + 1) / (total + 1)
    mean_entropy = entropy / weight.sum(1).clamp(min=1)
    return MASK_WEIGHT * mean_entropy + DICE_WEIGHT * dice - CLASS_WEIGHT * classes


@torch.no_grad()
def match(
    outputs: Outputs, ids: Tensor, present: Tensor, truths: Truths, points: int
) -> Tensor | None:
    """Rows of stage, image, query and class, or None if a cost is not finite."""
    where = torch.rand(len(ids), points, 2, device=ids.device)
    features = _at(outputs.features, where)
    point_ids = _ids_at(ids, torch.arange(len(ids), device=ids.device), where)
    probabilities = torch.stack(outputs.query_classes, 1).softmax(3)
    embeddings = torch.stack(outputs.query_embeddings, 1)
    rows = []
    for image in range(len(ids)):
        classes = present[image].nonzero()[:, 0]
        costs = matching_costs(
            probabilities[image].flatten(0, 1)[:, classes],
            embeddings[image].flatten(0, 1) @ features[image],
            truths.target[classes][:, point_ids[image]],
            truths.weight[classes][:, point_ids[image]],
        ).cpu()
        if not costs.isfinite().all():
            return None
        names = classes.tolist()
        for stage, cost in enumerate(costs.chunk(embeddings.shape[1])):
            queries, targets = linear_sum_assignment(cost.numpy())
            rows += [(stage, image, q, names[t]) for q, t in zip(queries, targets, strict=True)]
    return torch.tensor(rows, dtype=torch.long, device=ids.device).reshape(-1, 4)


def _class_loss(outputs: Outputs, matches: Tensor, hidden: Tensor) -> Tensor:
    """An unmatched query is "no object", or else a class that its image may be hiding."""
    stage, image, query, label = matches.T
    log_probabilities = torch.stack(outputs.query_classes).log_softmax(3)
    allowed = functional.pad(hidden, (0, 1), value=True)[None, :, None]
    right = log_probabilities.masked_fill(~allowed, -torch.inf).logsumexp(3)
    right = right.index_put((stage, image, query), log_probabilities[stage, image, query, label])
    # An image that has no labelled pixel says nothing, not even that it holds no object.
    weights = torch.zeros_like(right)
    weights[:, image.unique()] = NO_OBJECT_WEIGHT
    weights[stage, image, query] = 1
    return -((right * weights).sum((1, 2)) / weights.sum((1, 2))).sum()


def _mask_loss(
    outputs: Outputs, matches: Tensor, ids: Tensor, truths: Truths, points: int
) -> Tensor:
    stage, image, query, label = matches.T
    embeddings = torch.stack(outputs.query_embeddings)[stage, image, query]
    by_image = embeddings.split(torch.bincount(image, minlength=len(ids)).tolist())
    masks = torch.cat(
        [part @ maps.flatten(1) for part, maps in zip(by_image, outputs.features, strict=True)]
    )
    masks = masks.reshape(-1, 1, *outputs.features.shape[2:])

    with torch.no_grad():
        where = torch.rand(len(masks), OVERSAMPLING * points, 2, device=ids.device)
        counted = truths.weight[label[:, None], _ids_at(ids, image, where)] > 0
        sureness = _at(masks, where)[:, 0].abs().masked_fill(~counted, torch.inf)
        doubtful = sureness.topk(int(UNCERTAIN_SHARE * points), largest=False, sorted=False).indices
        anywhere = torch.rand(len(masks), points - doubtful.shape[1], 2, device=ids.device)
        where = torch.cat([where.take_along_dim(doubtful[..., None], 1), anywhere], 1)
        point_ids = _ids_at(ids, image, where)
    target, weight = (table[label[:, None], point_ids] for table in truths[:2])
    logits = _at(masks, where)[:, 0]

    entropy = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="none")
    probabilities, positive = logits.sigmoid() * weight, target * weight
    dice = 1 - (2 * (probabilities * target).sum(1) + 1) / ((probabilities + positive).sum(1) + 1)
    each = MASK_WEIGHT * entropy.sum(1) / weight.sum(1).clamp(min=1) + DICE_WEIGHT * dice
    return each.mean() * len(outputs.query_classes)


def mask_loss(outputs: Outputs, ids: Tensor, truths: Truths, points: int) -> Tensor:
    """Summed over every stage of the decoder. Ignored pixels touch neither matching nor loss."""
    seen = torch.stack([torch.bincount(one.flatten(), minlength=256) > 0 for one in ids]).float()
    matches = match(outputs, ids, seen @ truths.target.T > 0, truths, points)
    if matches is None or not len(matches):
        return outputs.features.sum() * (torch.nan if matches is None else 0)
    hidden = seen @ truths.hidden.float().T > 0
    class_loss = _class_loss(outputs, matches, hidden)
    return CLASS_WEIGHT * class_loss + _mask_loss(outputs, matches, ids, truths, points)
