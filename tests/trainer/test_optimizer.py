"""DeepSpeed's updates against plain torch."""

import pytest
import torch

from diagtree.models.loading import load_language_model
from diagtree.trainer.networks import Actor
from diagtree.trainer.optimizer import Optimizer
from diagtree.utils.errors import DiagtreeError
from helpers import make_config, one_pack, random_tree, weights

pytestmark = pytest.mark.slow


def loss_of(actor, pack):
    return -actor(pack).logprobs.sum() / 100


def step(optimizer, packs, rate, loss=loss_of):
    with optimizer.step(rate, len(packs)):
        for pack in packs:
            optimizer.backward(loss(optimizer.engine, pack))
    return optimizer.loss


def start(folder, zero_stage=0, max_grad_norm=1.0, weight_decay=0.0):
    actor = Actor(load_language_model(folder))
    config = make_config(
        f"trainer.zero_stage={zero_stage}",
        f"trainer.max_grad_norm={max_grad_norm}",
        f"trainer.weight_decay={weight_decay}",
    )
    return actor, Optimizer(actor, config.trainer)


@pytest.mark.parametrize("zero_stage", [0, 1, 2])
@pytest.mark.parametrize(("max_grad_norm", "weight_decay"), [(1e-4, 0.0), (1e4, 0.5)])
def test_steps_of_three_then_five_batches_match_plain_torch(
    random_folder, zero_stage, max_grad_norm, weight_decay
):
    packs = [one_pack([random_tree(seed)]) for seed in range(8)]
    actor, optimizer = start(random_folder, zero_stage, max_grad_norm, weight_decay)
    assert optimizer.engine.zero_optimization_stage() == zero_stage
    plain = Actor(load_language_model(random_folder))
    adamw = torch.optim.AdamW(plain.parameters(), weight_decay=weight_decay)
    before = weights(plain)
    for batches, rate in [(packs[:3], 1e-3), (packs[3:], 3e-4)]:
        adamw.zero_grad()
        loss = sum(loss_of(plain, pack) for pack in batches)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), max_grad_norm)
        adamw.param_groups[0]["lr"] = rate
        adamw.step()

        assert step(optimizer, batches, rate) == pytest.approx(loss.item(), rel=1e-5)
        assert (weights(actor) - weights(plain)).norm() < 1e-3 * (weights(plain) - before).norm()
        assert torch.equal(actor.model.lm_head.weight, actor.model.get_input_embeddings().weight)


def test_a_loss_that_is_not_finite_changes_no_weight(random_folder):
    actor, optimizer = start(random_folder)
    before = weights(actor)
    pack = one_pack([random_tree(0)])
    with pytest.raises(DiagtreeError, match="the loss is nan"):
        step(optimizer, [pack], 1e-3, lambda *a: loss_of(*a) * torch.nan)
    assert torch.equal(weights(actor), before)


@pytest.mark.parametrize("zero_stage", [0, 1, 2])
def test_a_gradient_that_is_not_finite_stops_training(random_folder, zero_stage):
    _, optimizer = start(random_folder, zero_stage)
    with pytest.raises(DiagtreeError, match="the gradient is not finite; try a lower"):
        step(
            optimizer, [one_pack([random_tree(0)])], 1e-3, lambda *a: (0 * loss_of(*a)).abs().sqrt()
        )


@pytest.mark.parametrize(("saved_at", "restored_at"), [(0, 0), (2, 2), (0, 1), (2, 0), (0, 3)])
def test_a_restored_optimizer_takes_the_steps_of_one_that_went_on(
    random_folder, saved_at, restored_at, tmp_path, small_pieces
):
    packs = [one_pack([random_tree(seed)]) for seed in range(4)]
    actor, optimizer = start(random_folder, saved_at, 1e4)
    for pack in packs[:2]:
        step(optimizer, [pack], 1e-3)
    other, restored = start(random_folder, restored_at, 1e4)
    optimizer.save(tmp_path, "actor")
    assert len(list(tmp_path.iterdir())) > 9
    restored.restore(tmp_path, "actor")
    for pack in packs[2:]:
        assert step(restored, [pack], 1e-3) == pytest.approx(step(optimizer, [pack], 1e-3))
    gap = 0 if saved_at == restored_at else 1e-5
    torch.testing.assert_close(weights(other), weights(actor), rtol=0, atol=gap)
