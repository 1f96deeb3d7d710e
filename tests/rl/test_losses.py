import math

import pytest
import torch

from diagtree.rl.losses import PolicyTargets, ValueTargets, kl_estimate, policy_loss, value_loss
from helpers import make_config


def settings(**changes):
    return make_config().loss.model_copy(update=changes)


def one(value):
    return torch.tensor([float(value)])


@pytest.mark.parametrize(
    ("ratio", "advantage", "changes", "gain"),
    [
        (1.1, 2, {}, 2.2),
        (2.0, 1, {}, 1.28),
        (2.0, 1, {"clip_high": 0.5}, 1.5),
        (0.5, 1, {}, 0.5),
        (0.5, -1, {}, -0.8),
        (0.5, -1, {"clip_low": 0.4}, -0.6),
        (5.0, -1, {}, -5),
        (50.0, -1, {}, -10),
        (50.0, -1, {"dual_clip": 3.0}, -3),
    ],
)
def test_the_policy_gain_is_clipped(ratio, advantage, changes, gain):
    targets = PolicyTargets(one(-5), one(0), one(advantage), one(0.5), one(0))
    loss = policy_loss(one(math.log(ratio) - 5), targets, settings(**changes))
    assert loss.item() == pytest.approx(-0.5 * gain, rel=1e-5)


@pytest.mark.parametrize("kl", [0.01, 0.5])
def test_the_kl_penalty_has_its_own_weights(kl):
    targets = PolicyTargets(one(-2), one(-1), one(0), one(1), one(0.25))
    loss = policy_loss(one(-2), targets, settings(kl=kl))
    assert loss.item() == pytest.approx(kl * 0.25 * (math.e - 2))


def test_the_kl_estimate_and_its_gradient_stay_finite():
    logprobs = torch.tensor([-1.0, -500.0, 0.0], requires_grad=True)
    estimate = kl_estimate(logprobs, torch.tensor([-1.0, 0.0, -500.0]))
    estimate.sum().backward()
    assert estimate.tolist() == [0, 10, 10]
    assert logprobs.grad.isfinite().all()


@pytest.mark.parametrize(
    ("value", "clip", "error"), [(1.2, 0.5, 1.8), (2.5, 0.5, 1.5), (2.5, 2.0, 0.5), (0, 0.5, 3)]
)
def test_the_value_loss_is_the_larger_of_the_plain_and_the_clipped(value, clip, error):
    loss = value_loss(one(value), ValueTargets(one(1), one(3), one(0.4)), settings(value_clip=clip))
    assert loss.item() == pytest.approx(0.5 * 0.4 * error**2)


def test_a_batch_with_no_weight_or_no_tokens_has_no_loss():
    masked = PolicyTargets(one(-1), one(-9), one(3), one(0), one(0))
    empty = torch.zeros(0)
    assert policy_loss(one(-2), masked, settings()).item() == 0
    assert policy_loss(empty, PolicyTargets(*[empty] * 5), settings()).item() == 0
    assert value_loss(empty, ValueTargets(*[empty] * 3), settings()).item() == 0


@pytest.mark.parametrize(("behind", "importance"), [(0.25, 0.25), (1.5, 1.5), (9.0, 2.0)])
@pytest.mark.parametrize(("ratio", "gain"), [(1.0, 1.0), (3.0, 1.28)])
def test_a_lag_weighs_the_gain_and_the_clip_follows_the_recent_policy(
    behind, importance, ratio, gain
):
    sampled = PolicyTargets(one(-5 - math.log(behind)), one(0), one(1), one(1), one(0))
    loss = policy_loss(one(math.log(ratio) - 5), sampled.lagging(one(-5)), settings())
    assert loss.item() == pytest.approx(-importance * gain, rel=1e-5)
