import math

import pytest
import torch
from transformers.models.mask2former import modeling_mask2former as oracle

from mansard.networks.contract import Outputs
from mansard.training.cdcc import contrastive_loss, sample_features
from mansard.training.mask_losses import Truths, mask_loss, match, matching_costs

PLAIN = Truths.of(torch.eye(256, 3, dtype=torch.bool), background=None)


def outputs_of(masks, classes):
    """Each query's embedding picks one plane of the features, which is thus its mask."""
    embeddings = torch.eye(masks.shape[1]).expand(len(masks), -1, -1)
    return Outputs(masks, None, (classes, classes), (embeddings, embeddings))


def halves():
    """Class 2 on the left and class 0 on the right, which queries 1 and 3 find."""
    ids = torch.zeros(1, 32, 32, dtype=torch.uint8)
    ids[..., :16] = 2
    masks, classes = torch.full((1, 4, 32, 32), -20.0), torch.zeros(1, 4, 4)
    masks[0, 1, :, :16] = masks[0, 3, :, 16:] = 20
    classes[0, range(4), [3, 2, 3, 0]] = 20
    return ids, masks, classes


def loss_of(masks, classes, ids, truths=PLAIN):
    torch.manual_seed(0)
    return mask_loss(outputs_of(masks, classes), ids, truths, points=256)


def test_costs_are_those_of_transformers():
    masks, target = torch.randn(5, 50), (torch.rand(3, 50) > 0.5).float()
    classes = torch.rand(5, 3)
    entropy = oracle.pair_wise_sigmoid_cross_entropy_loss(masks, target)
    expected = 5 * entropy + 5 * oracle.pair_wise_dice_loss(masks, target) - 2 * classes
    torch.testing.assert_close(matching_costs(classes, masks, target, torch.ones(3, 50)), expected)


def test_each_class_is_matched_to_its_query_at_every_stage():
    ids, masks, classes = halves()
    matches = match(outputs_of(masks, classes), ids, torch.tensor([[True, False, True]]), PLAIN, 64)
    assert matches.tolist() == [[0, 0, 1, 2], [0, 0, 3, 0], [1, 0, 1, 2], [1, 0, 3, 0]]
    assert loss_of(masks, classes, ids) < 1 < 10 < loss_of(masks, classes.flip(1), ids)


def test_a_network_that_knows_nothing_has_the_loss_worked_out_by_hand():
    ids = torch.zeros(1, 8, 8, dtype=torch.uint8)
    one_stage = 2 * math.log(4) + 5 * math.log(2) + 5 * (1 - (256 + 1) / (128 + 256 + 1))
    loss = loss_of(torch.zeros(1, 4, 8, 8), torch.zeros(1, 4, 4), ids)
    assert loss.item() == pytest.approx(2 * one_stage)


def test_ignored_pixels_touch_neither_matching_nor_loss():
    ids, masks, classes = halves()
    ids[:, 8:] = 255
    noisy = (masks / 10).requires_grad_()
    wrong = noisy.detach().clone()
    wrong[:, :, 10:] *= -50
    loss = loss_of(noisy, classes, ids)
    assert loss == loss_of(wrong, classes, ids)
    loss.backward()
    assert noisy.grad[:, :, :8].any()
    assert not noisy.grad[:, :, 10:].any()


def test_an_image_that_is_all_ignored_costs_nothing_and_a_broken_one_is_not_finite():
    ids, masks, classes = halves()
    blank = torch.full_like(ids, 255)
    assert loss_of(masks, classes, blank) == 0
    pair = torch.cat([classes, torch.randn_like(classes)]).requires_grad_()
    loss_of(masks.repeat(2, 1, 1, 1), pair, torch.cat([ids, blank])).backward()
    assert not pair.grad[1].any()
    assert loss_of(masks * torch.nan, classes, ids).isnan()


def test_a_class_that_a_dataset_does_not_label_may_be_found_in_its_background():
    ids, masks, classes = halves()
    meanings = torch.eye(256, 3, dtype=torch.bool)
    meanings[3] = torch.tensor([True, True, False])
    truths, vague = Truths.of(meanings, background=0), ids.masked_fill(ids == 0, 3)
    finding = classes.clone()
    finding[0, 0] = torch.tensor([0, 20, 0, 0])
    assert loss_of(masks, finding, vague, truths) == pytest.approx(
        loss_of(masks, classes, vague, truths)
    )
    assert loss_of(masks, finding, ids, truths) > loss_of(masks, classes, ids, truths) + 1


def test_cdcc_follows_equation_7():
    # Two of a class at right angles, and one of another class, which is no anchor.
    features = torch.tensor([[3.0, 0], [0, 2], [1, 1]])
    expected = -math.log(math.exp(0) / (math.exp(0) + math.exp(math.sqrt(0.5) / 0.1)))
    assert contrastive_loss(features, torch.tensor([1, 1, 2])).item() == pytest.approx(expected)
    assert contrastive_loss(features, torch.tensor([1, 2, 3])) == 0
    assert contrastive_loss(features[:0], torch.tensor([])) == 0


def test_cdcc_takes_up_to_32_of_each_class_in_each_image_and_no_background():
    small = torch.zeros(2, 16, 16, dtype=torch.uint8)
    small[:, :8], small[0, 8, :5], small[1, 15] = 1, 2, 255
    ids = small.repeat_interleave(4, 1).repeat_interleave(4, 2)
    features = torch.stack([small.float(), torch.arange(512.0).reshape(2, 16, 16)], 1)
    samples, labels = sample_features(
        features, ids, torch.isin(torch.arange(256), torch.tensor([1, 2]))
    )
    assert labels.bincount().tolist() == [0, 64, 5]
    assert torch.equal(samples[:, 0].long(), labels)
    assert len(samples[:, 1].unique()) == 69
    assert (samples[:, 1] >= 256).sum() == 32
