"""The policy's belief and values by token, against plain passes over whole dialogues."""

import pytest
import torch
from transformers import AutoModelForTokenClassification

from diagtree.env.actions import Answer
from diagtree.models.loading import load_tokenizer
from diagtree.trainer.policy import PolicyTrainer, Tally
from helpers import (
    SMALL_RUN,
    make_config,
    packed_actor_loss,
    packed_critic_loss,
    plain_logprobs,
    plain_value,
    tokens_of,
)
from loops import started

pytestmark = pytest.mark.slow


@pytest.fixture
def searched(request, cases, tmp_path):
    """A run after one round, with its models saved, and the next round's trees."""

    def search(*overrides, start="sft_folder"):
        settings = ["actions=ask", "algorithm.critic_warmup=0", "train.validate_every=1"]
        config = make_config(*SMALL_RUN, *settings, *overrides)
        with started(config, request.getfixturevalue(start), cases, cases[:2], tmp_path) as run:
            run.train([1]).trainer.export(tmp_path)
            return run, run.credited(2)

    return search


def contexts(trees):
    """Each node, pruned or not, with its tree and the tokens before its reply."""
    for tree in trees:
        before = {None: []}
        for node, parent, _ in tree.walk(pruned=True):
            before[node] = before[parent] + tokens_of([node])
            yield node, tree, before[parent]


def plain_actor(folder):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder / "model")


def plain_chances(folder, cases, marker):
    """The chance that the model names a case's truth after a context, once its answer is begun."""
    model, tokenizer = plain_actor(folder), load_tokenizer(folder / "model")
    truths, given = {case.id: case.truth for case in cases}, len(tokenizer.encode(marker))

    def chance_of(case, context):
        answer = tokenizer.encode(f"{marker} {truths[case]}")
        return plain_logprobs(model, [*context, *answer[:given]], answer[given:]).sum().exp().item()

    return chance_of


@pytest.mark.parametrize(
    ("task", "start", "marker", "rewards"),
    [
        ("actions=ask", "sft_folder", "Final Answer:", (3, 0)),
        ("actions=order lab=record", "agent_folder", Answer.diagnosis_marker, (1.095, 0.095)),
    ],
)
def test_a_belief_is_what_the_current_policy_would_expect_from_answering(
    searched, cases, tmp_path, task, start, marker, rewards
):
    _, trees = searched("algorithm=atpo_plus", *task.split(), start=start)
    model, chance_of = plain_actor(tmp_path), plain_chances(tmp_path, cases, marker)
    for node, tree, before in contexts(trees):
        if not node.terminal:
            chance = chance_of(tree.case, before + tokens_of([node]))
            expected = chance * rewards[0] + (1 - chance) * rewards[1]
            assert node.value == node.belief == pytest.approx(expected, abs=1e-4)
        if node.reply_tokens:  # so the truth was in no reply's context
            sampled_from = plain_logprobs(model, before, node.reply_tokens).tolist()
            assert node.logprobs == pytest.approx(sampled_from, abs=1e-3)


class Impatient:
    async def of_turn(self, state, correct):
        return (state.answer == state.case.answer) / len(state.turns)


def test_a_belief_is_by_what_the_users_reward_pays_in_that_state(searched, cases, tmp_path):
    _, trees = searched("algorithm=atpo_plus", f"reward._target_={__name__}.Impatient")
    chance_of = plain_chances(tmp_path, cases, "Final Answer:")
    depths = {node: depth for tree in trees for node, _, depth in tree.walk(pruned=True)}
    for node, tree, before in contexts(trees):
        if not node.terminal:
            chance = chance_of(tree.case, before + tokens_of([node]))
            assert node.belief == pytest.approx(chance / (depths[node] + 1), abs=1e-4)


def test_with_both_the_critic_adds_to_the_belief_and_learns_the_rest(searched, tmp_path):
    run, trees = searched("algorithm=ppo_plus", "loss.value_clip=99")
    critic = AutoModelForTokenClassification.from_pretrained(tmp_path / "critic")
    errors = []
    for node, _, before in contexts(trees):
        if not node.terminal:
            rest = plain_value(critic, before + tokens_of([node])).item()
            assert node.belief > 0
            assert node.value == pytest.approx(node.belief + rest, abs=1e-4)
            errors.append((node.value - node.target) ** 2 / 2)
    loss = packed_critic_loss(run.trainer, trees, run.config)
    assert loss.item() == pytest.approx(sum(errors) / len(errors), rel=1e-3)


def test_ppo_has_a_value_and_a_target_before_each_reply_token(searched, tmp_path):
    run, trees = searched("algorithm=ppo", "loss.value_clip=99")
    critic = AutoModelForTokenClassification.from_pretrained(tmp_path / "critic")
    errors = {tree: [] for tree in trees}
    for node, tree, before in contexts(trees):
        for place, target in enumerate(node.token_targets):
            value = plain_value(critic, before + list(node.reply_tokens[:place]), 1).item()
            assert node.token_values[place] == pytest.approx(value, abs=1e-4)
            errors[tree].append((value - target) ** 2 / 2)
    loss = packed_critic_loss(run.trainer, trees, run.config)
    means = [sum(own) / len(own) for own in errors.values()]
    assert loss.item() == pytest.approx(sum(means) / len(means), rel=1e-3)


@pytest.mark.parametrize("batch_tokens", [4096, 1])
def test_atpo_plus_has_the_gradient_of_each_candidate_taken_alone(searched, tmp_path, batch_tokens):
    overrides = ["algorithm=atpo_plus", "loss.kl=0", f"trainer.batch_tokens={batch_tokens}"]
    _, trees = searched(*overrides)
    model, gains = plain_actor(tmp_path), []
    for node, _, before in contexts(trees):
        if node.reply_tokens:
            gains += node.advantage * plain_logprobs(model, before, node.reply_tokens)
    (-sum(gains) / len(gains)).backward()

    config, tally = make_config(*overrides), Tally()
    trainer = PolicyTrainer(tmp_path / "model", config)
    loss = packed_actor_loss(trainer, trees, config, tally)
    packed = torch.autograd.grad(loss, list(trainer.networks.actor.parameters()))
    for ours, plain in zip(packed, model.parameters(), strict=True):
        torch.testing.assert_close(ours, plain.grad, atol=1e-4, rtol=1e-2)
    assert tally.tokens == len(gains)
