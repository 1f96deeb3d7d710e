"""Packed trees against each path by itself, in transformers' own attention."""

import random
from copy import deepcopy
from functools import cache, partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, AutoModelForTokenClassification

from diagtree.models.attention.blocks import plan_blocks
from diagtree.models.attention.runs import plan_runs
from diagtree.models.loading import load_language_model
from diagtree.rl.credit import assign_credit
from diagtree.rl.tree import Lesson, Tree
from diagtree.trainer import networks
from diagtree.trainer.networks import Actor
from diagtree.trainer.packing import group_by_paths, node_tokens, pack_batches, split_tree
from diagtree.trainer.policy import PolicyTrainer
from helpers import (
    VOCABULARY,
    count_tokens,
    load_value_model,
    make_config,
    one_pack,
    packed_actor_loss,
    packed_critic_loss,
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


def as_sampled(trees, model):
    for path in (path for tree in trees for path in paths(tree)):
        for place, node in enumerate(path[1:], start=1):
            node.logprobs = plain_logprobs(
                model, tokens_of(path[:place]), node.reply_tokens
            ).tolist()
    return trees


def tree_tokens(tree):
    return sum(map(node_tokens, tree.nodes()))


def gradients(model, loss):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))])


def assert_close(packed, flat):
    assert flat.norm() > 0
    assert (packed - flat).norm() / flat.norm() < 1e-5


def flat_actor_loss(model, reference, trees, algorithm, loss):
    """The mean over each path's reply tokens and then over paths, with a ratio of 1."""
    losses = []
    for path in (path for tree in trees for path in paths(tree)):
        terms = []
        for place, node in enumerate(path[1:], start=1):
            prompt = tokens_of(path[:place])
            logprobs = plain_logprobs(model, prompt, node.reply_tokens)
            gap = plain_logprobs(reference, prompt, node.reply_tokens).detach() - logprobs
            counted = node if algorithm.visits_at == "child" else path[place - 1]
            gain = (logprobs - logprobs.detach()).exp() * node.advantage / counted.visits
            terms.append(loss.kl * (gap.exp() - gap - 1) - gain)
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


@cache
def flat_actor(algorithm, loss):
    """Trees, an actor that has moved off its reference, and its loss and gradient on them."""
    reference, moved = random_model("qwen3"), random_model("qwen3")
    with torch.no_grad():
        moved.model.norm.weight.mul_(1.3)
    trees = as_sampled(credited(8), moved)
    flat = flat_actor_loss(moved, reference, trees, algorithm, loss)
    return trees, moved, flat.item(), gradients(moved, flat)


@cache
def flat_critic(folder, value_tokens):
    plain = AutoModelForTokenClassification.from_pretrained(folder, num_labels=1).eval()
    flat = flat_critic_loss(plain, trees := credited(8), value_tokens)
    return trees, plain, flat.item(), gradients(plain, flat)


@pytest.mark.parametrize(
    "overrides",
    [
        "algorithm=atpo",
        "algorithm=atpo_released",
        "trainer.batch_tokens=1",
        "trainer.batch_tokens=40 algorithm=atpo_released",
        "trainer.batch_tokens=400",
        "trainer.batch_tokens=400 trainer.gradient_checkpointing=true",
    ],
)
@pytest.mark.parametrize("planner", [partial(plan_blocks, block=32), plan_runs])
@pytest.mark.slow
def test_packed_actor_gradients_equal_flat_ones(random_folder, overrides, planner):
    config = make_config(*overrides.split(), "loss.kl=0.5")
    trees, moved, loss, gradient = flat_actor(config.algorithm, config.loss)
    trainer = PolicyTrainer(random_folder, config)
    trainer.networks.actor.model.load_state_dict(moved.state_dict())

    trainer.planner = planner
    packs, _ = trainer.pack(trees, config.new_algorithm())
    assert (len(packs) > len(trees)) == (config.trainer.batch_tokens < 100)
    packed = packed_actor_loss(trainer, trees, config)
    assert packed.item() == pytest.approx(loss, rel=1e-4)
    assert_close(gradients(trainer.networks.actor, packed), gradient)


@pytest.mark.parametrize(("batch_tokens", "value_tokens"), [(1, 5), (40, 9), (400, 1), (10**5, 9)])
@pytest.mark.parametrize("states_only", [False, True])
def test_packed_critic_gradients_equal_flat_ones(
    random_folder, batch_tokens, value_tokens, states_only
):
    config = make_config(
        f"trainer.batch_tokens={batch_tokens}",
        f"algorithm.value_tokens={value_tokens}",
        "loss.value_clip=100.0",
    )
    trees, plain, loss, gradient = flat_critic(random_folder, value_tokens)
    trainer = PolicyTrainer(random_folder, config)
    trainer.networks.critic.model.load_state_dict(plain.state_dict())

    packed = packed_critic_loss(trainer, trees, config, states_only)
    assert packed.item() == pytest.approx(loss, rel=1e-4)
    assert_close(gradients(trainer.networks.critic, packed), gradient)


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
@pytest.mark.slow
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
    for pack in (one_pack(trees, plan_blocks), one_pack(trees, plan_runs)):
        packed = Actor(load_language_model(tmp_path))(pack).logprobs
        torch.testing.assert_close(packed, torch.cat([expected[node] for node in pack.replies]))
    assert load_value_model(tmp_path).score.weight.count_nonzero() == 0


def test_each_token_reaches_the_model_once_in_an_update(random_folder, monkeypatch):
    config = make_config("train.logprob_tolerance=99")
    trainer, trees = PolicyTrainer(random_folder, config), credited(4)
    models = dict(trainer.networks.named(), reference=trainer.reference)
    seen = {name: count_tokens(network.model) for name, network in models.items()}
    trainer.update(trees, config.new_algorithm(), 0.001)
    packed = sum(map(tree_tokens, trees)) - 3 * 3  # three tokens start all four prompts
    assert seen == {name: [packed] for name in ("actor", "reference", "critic")}
    assert 2 * packed < sum(len(tokens_of(path)) for tree in trees for path in paths(tree))

    monkeypatch.setattr("diagtree.trainer.policy._WORTH_PACKING_AGAIN", 0)
    trainer.update(trees, config.new_algorithm(), 0.001)
    last = sum(node_tokens(path[-1]) for tree in trees for path in paths(tree))
    assert (seen["actor"][1], seen["critic"][1]) == (packed, packed - last)


def test_identical_siblings_are_computed_once_and_each_gets_its_gradient(random_folder):
    [tree] = trees = credited(1)
    first = max(tree.root.kept_children, key=lambda child: len(child.children))
    size = tree_tokens(tree)
    tree.root.children.append(copy := deepcopy(first))
    copy.children[0].reply_tokens += (5,)
    copy.value += 1
    assign_credit(tree, 1.0)
    config, plain = make_config(), random_model("qwen3")
    trainer = PolicyTrainer(random_folder, config)
    [pack], _ = trainer.pack(as_sampled(trees, plain), config.new_algorithm())
    assert len(pack.tokens) == size + tree_tokens(Tree("", copy.children[0]))
    packed = packed_actor_loss(trainer, trees, config)
    flat = flat_actor_loss(plain, plain, trees, config.algorithm, config.loss)
    assert_close(gradients(trainer.networks.actor, packed), gradients(plain, flat))


def kept_for_backward(forward):
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: sizes.append(tensor.shape) or tensor, lambda tensor: tensor
    ):
        return forward(), sizes


def test_logits_in_chunks_give_the_same_and_only_one_chunk_is_kept(random_folder, monkeypatch):
    actor, pack = Actor(load_language_model(random_folder), 0.7), one_pack(credited(3))
    whole = actor(pack, entropy=True)
    monkeypatch.setattr(networks, "LOGITS_AT_ONCE", 7 * VOCABULARY)
    chunked, sizes = kept_for_backward(lambda: actor(pack, entropy=True))
    assert max(size[0] for size in sizes if size[1:] == (VOCABULARY,) and size[0] != 128) <= 7
    torch.testing.assert_close(chunked.entropy, whole.entropy)
    assert_close(*(gradients(actor, scores.logprobs.cos().sum()) for scores in (chunked, whole)))


def test_gradient_checkpointing_keeps_far_less_for_the_backward_pass(random_folder):
    def kept(setting):
        trainer = PolicyTrainer(
            random_folder, make_config(f"trainer.gradient_checkpointing={setting}")
        )
        _, sizes = kept_for_backward(lambda: trainer.networks.critic(one_pack(credited(8))))
        return sum(size.numel() for size in sizes)

    assert 4 * kept("true") < kept("false")


@given(st.integers(0, 10**6), st.integers(1, 120))
def test_a_split_tree_repeats_only_the_trunk_and_trains_each_node_once(seed, max_tokens):
    tree = random_tree(seed)
    pieces = split_tree(tree, max_tokens)
    assert sorted(id(n) for piece in pieces for n in piece.own) == sorted(map(id, tree.nodes()))
    for piece in pieces:
        own = [path for path in paths(tree) if path[-1] in piece.own]
        assert piece.trunk == {node for path in own for node in path} - piece.own
        assert piece.tokens == sum(map(node_tokens, piece.own | piece.trunk))
        assert piece.tokens <= max_tokens or len(own) == 1
    assert (len(pieces) == 1) == (tree_tokens(tree) <= max_tokens or len(paths(tree)) == 1)


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_a_packed_token_sees_exactly_its_ancestors(seed, count):
    trees = [random_tree(seed + offset) for offset in range(count)]
    pack = one_pack(trees, partial(plan_blocks, block=32))
    blocks, parents, tokens = pack.plan, pack.parents.tolist(), pack.tokens.tolist()
    ancestors = {-1: []}
    for place, parent in enumerate(parents):
        ancestors[place] = [*ancestors[parent], place]
        block, row = divmod(place, blocks.queries.shape[1])
        assert blocks.keys[block][blocks.visible[block, row]].tolist() == ancestors[place]
        assert pack.positions[place] == len(ancestors[place]) - 1
    dialogues = [[tokens[at] for at in places] for places in ancestors.values()]
    assert all(tokens_of(path) in dialogues for tree in trees for path in paths(tree))
    assert pack.tokens[pack.reply_places].tolist() == [
        token for node in pack.replies for token in node.reply_tokens
    ]


@given(st.integers(1, 40), st.integers(1, 400))
def test_steps_hold_whole_trees_and_batches_keep_to_their_budget(step_paths, max_tokens):
    trees = credited(6)
    groups = list(group_by_paths(trees, step_paths))
    assert [tree for group in groups for tree in group] == trees
    for group in groups:
        assert sum(tree.root.visits for tree in group[:-1]) < step_paths
    assert all(sum(tree.root.visits for tree in group) >= step_paths for group in groups[:-1])
    for pack in pack_batches(trees, max_tokens, CPU):
        assert len(pack.tokens) <= max_tokens or sum(n.terminal for n in pack.replies) == 1


@pytest.mark.parametrize("planner", [plan_blocks, plan_runs])
@pytest.mark.parametrize("max_tokens", [4096, 1])
def test_packed_lessons_have_the_gradient_of_each_taken_alone(
    random_folder, monkeypatch, max_tokens, planner
):
    monkeypatch.setattr(networks, "LOGITS_AT_ONCE", 7 * VOCABULARY)
    rng, trees, flat = random.Random(0), credited(3), []
    plain = AutoModelForCausalLM.from_pretrained(random_folder)
    for tree in trees:
        context = {None: []}
        for node, parent, _ in tree.walk():
            context[node] = context[parent] + tokens_of([node])
            # Of three tokens, so that many begin alike.
            texts = [rng.choices(range(3), k=rng.randint(1, 4)) for _ in range(rng.randrange(5))]
            for text in [] if node.terminal else texts:
                one = Lesson(
                    tuple(text), rng.randrange(len(text)), rng.random(), rng.random() < 0.5
                )
                node.lessons = [*node.lessons, one]
                whole = plain_logprobs(plain, context[node], text)[one.given :].sum()
                flat.append(one.weight * (-whole.exp() if one.avoid else whole))
    actor = Actor(load_language_model(random_folder), temperature=0.5)  # which lessons ignore
    scores = [actor(pack) for pack in pack_batches(trees, max_tokens, CPU, planner)]
    assert_close(gradients(actor, sum(one.taught for one in scores)), gradients(plain, sum(flat)))
    for node in (node for tree in trees for node in tree.nodes()):
        node.lessons = ()
    alone = actor(one_pack(trees)).logprobs.sum()
    assert sum(one.logprobs.sum() for one in scores).item() == pytest.approx(alone.item(), rel=1e-5)
