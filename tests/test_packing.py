"""Packed trees against each path by itself, in transformers' own attention."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForTokenClassification

from diagtree.models.loading import load_language_model, load_value_model
from diagtree.rl.credit import assign_credit
from diagtree.training.heads import Actor
from diagtree.training.packing import group_by_paths, pack_batches, pack_trees, tree_tokens
from diagtree.training.update import Updater
from helpers import (
    count_tokens,
    make_config,
    paths,
    plain_logprobs,
    plain_value,
    random_model,
    random_tree,
    tokens_of,
)

CPU = torch.device("cpu")


def credited(count, **shape):
    trees = [random_tree(seed, **shape) for seed in range(count)]
    for tree in trees:
        assign_credit(tree, 1.0)
    return trees


def gradients(model, loss):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))])


def assert_close(packed, flat):
    assert flat.norm() > 0
    assert (packed - flat).norm() / flat.norm() < 1e-5


def flat_actor_loss(model, reference, trees, config):
    """The mean over each path's reply tokens and then over paths, with a ratio of 1."""
    losses = []
    for path in (path for tree in trees for path in paths(tree)):
        terms = []
        for place, node in enumerate(path[1:], start=1):
            prompt = tokens_of(path[:place])
            logprobs = plain_logprobs(model, prompt, node.reply_tokens)
            gap = plain_logprobs(reference, prompt, node.reply_tokens).detach() - logprobs
            counted = node if config.algorithm.visits_at == "child" else path[place - 1]
            gain = (logprobs - logprobs.detach()).exp() * node.advantage / counted.visits
            terms.append(config.loss.kl * (gap.exp() - gap - 1) - gain)
        losses.append(torch.cat(terms).mean())
    return torch.stack(losses).mean()


def flat_critic_loss(model, trees, value_tokens):
    errors = [
        (plain_value(model, tokens_of(path[: place + 1]), value_tokens) - node.target) ** 2
        for tree in trees
        for path in paths(tree)
        for place, node in enumerate(path[:-1])
    ]
    return 0.5 * torch.stack(errors).mean()


@pytest.mark.parametrize("preset", ["atpo", "atpo_released"])
@pytest.mark.parametrize("batch_tokens", [1, 400, 10**5], ids=["8 batches", "2 batches", "1 batch"])
def test_packed_actor_gradients_equal_flat_ones(random_folder, preset, batch_tokens):
    config = make_config(
        f"algorithm={preset}", f"trainer.batch_tokens={batch_tokens}", "loss.kl=0.5"
    )
    trees, updater = credited(8), Updater(random_folder, config)
    reference, moved = random_model("qwen3"), random_model("qwen3")
    with torch.no_grad():
        moved.model.norm.weight.mul_(1.3)
    updater.actor.model.load_state_dict(moved.state_dict())

    batches = updater.batches(trees)
    assert len(batches) == {1: 8, 400: 2, 10**5: 1}[batch_tokens]
    packed = sum(updater.actor_loss(updater.actor, batch) for batch in batches)
    flat = flat_actor_loss(moved, reference, trees, config)
    assert packed.item() == pytest.approx(flat.item(), rel=1e-4)
    assert_close(gradients(updater.actor, packed), gradients(moved, flat))


@pytest.mark.parametrize(("batch_tokens", "value_tokens"), [(1, 5), (400, 1), (10**5, 9)])
def test_packed_critic_gradients_equal_flat_ones(random_folder, batch_tokens, value_tokens):
    config = make_config(
        f"trainer.batch_tokens={batch_tokens}",
        f"algorithm.value_tokens={value_tokens}",
        "loss.value_clip=100.0",
    )
    trees, updater = credited(8), Updater(random_folder, config)
    plain = AutoModelForTokenClassification.from_pretrained(random_folder, num_labels=1).eval()
    updater.critic.model.load_state_dict(plain.state_dict())

    packed = sum(updater.critic_loss(updater.critic, batch) for batch in updater.batches(trees))
    flat = flat_critic_loss(plain, trees, value_tokens)
    assert packed.item() == pytest.approx(flat.item(), rel=1e-4)
    assert_close(gradients(updater.critic, packed), gradients(plain, flat))


@pytest.mark.parametrize(
    ("model_type", "changes"),
    [
        ("llama", {"tie_word_embeddings": False}),
        ("llama", {"num_key_value_heads": 4, "attention_bias": True, "attention_dropout": 0.5}),
        ("qwen2", {}),
        ("qwen3", {}),
        ("qwen2_moe", {"num_experts": 4, "moe_intermediate_size": 32}),
        ("qwen3_moe", {"num_experts": 8, "moe_intermediate_size": 32}),
    ],
)
def test_each_architecture_loads_and_scores_long_trees_as_plain_paths(
    tmp_path, model_type, changes
):
    plain = random_model(model_type, **changes)
    plain.save_pretrained(tmp_path)
    trees = credited(2, prompt_tokens=500)
    expected = {
        node: plain_logprobs(plain, tokens_of(path[:place]), node.reply_tokens)
        for tree in trees
        for path in paths(tree)
        for place, node in enumerate(path)
        if place
    }
    pack = pack_trees(trees, CPU)
    packed = Actor(load_language_model(tmp_path))(pack).logprobs
    torch.testing.assert_close(packed, torch.cat([expected[node] for node in pack.replies]))
    assert load_value_model(tmp_path).score.weight.count_nonzero() == 0


def test_each_token_reaches_the_model_once_in_an_update(random_folder):
    updater, trees = Updater(random_folder, make_config("train.logprob_tolerance=99")), credited(4)
    seen = {name: count_tokens(getattr(updater, name).model) for name in ("actor", "critic")}
    updater.update(trees, actor_rate=0.001)
    packed = sum(map(tree_tokens, trees)) - 3 * 3  # three tokens start all four prompts
    assert seen == {"actor": [packed, packed], "critic": [packed]}
    assert 2 * packed < sum(len(tokens_of(path)) for tree in trees for path in paths(tree))


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_a_packed_token_sees_exactly_its_ancestors(seed, count):
    trees = [random_tree(seed + offset) for offset in range(count)]
    pack = pack_trees(trees, CPU)
    [blocks] = pack.plan.groups
    parents, tokens = pack.parents.tolist(), pack.tokens.tolist()
    ancestors = {-1: []}
    for place, parent in enumerate(parents):
        ancestors[place] = [*ancestors[parent], place]
        block, row = divmod(place, blocks.queries.shape[1])
        assert blocks.keys[block][blocks.visible[block, row]].tolist() == ancestors[place]
        assert pack.positions[place] == len(ancestors[place]) - 1
    dialogues = [[tokens[at] for at in places] for places in ancestors.values()]
    assert all(tokens_of(path) in dialogues for tree in trees for path in paths(tree))
    assert pack.tokens[pack.reply_places].tolist() == [
        token for tree in trees for node in tree.nodes() for token in node.reply_tokens
    ]


@given(st.integers(1, 40), st.integers(1, 400))
def test_steps_and_batches_hold_whole_trees_in_order(step_paths, max_tokens):
    trees = credited(6)
    groups = list(group_by_paths(trees, step_paths))
    assert [tree for group in groups for tree in group] == trees
    for group in groups:
        assert sum(tree.root.visits for tree in group[:-1]) < step_paths
    assert all(sum(tree.root.visits for tree in group) >= step_paths for group in groups[:-1])
    for pack in pack_batches(trees, max_tokens, CPU):
        roots = [node for node in pack.states if not node.reply_tokens]
        assert len(pack.tokens) <= max_tokens or len(roots) == 1
