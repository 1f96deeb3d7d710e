"""Training on given text: its loss and its learning rate."""

import pytest

from diagtree.models import loading
from diagtree.rl.tree import Node, Tree
from helpers import fitted, make_config, plain_logprobs, random_model


def chain(start):
    answer = Node(reply_tokens=(start, 9), terminal=True)
    question = Node(reply_tokens=(4, start, 6), observation_tokens=(7, 8), children=[answer])
    return Tree("chain", Node(observation_tokens=(1, 2, start), children=[question]))


def reports(folder, *overrides):
    config = make_config("sft.batch_size=2", *overrides)
    model, chains = loading.load_language_model(folder), list(map(chain, range(10, 16)))
    return fitted(model, chains, config.sft, config, weight=config.sft.answer_weight)


@pytest.mark.parametrize(("weight", "batch_tokens"), [(1.0, 4096), (8.0, 4096), (8.0, 1)])
def test_the_loss_is_a_weighted_mean_over_reply_tokens_only(random_folder, weight, batch_tokens):
    model, total = random_model("qwen3"), 0
    for n in range(10, 16):
        total -= plain_logprobs(model, (1, 2, n), (4, n, 6)).sum()
        total -= weight * plain_logprobs(model, (1, 2, n, 4, n, 6, 7, 8), (n, 9)).sum()
    settings = [f"sft.answer_weight={weight}", f"trainer.batch_tokens={batch_tokens}"]
    [report] = reports(random_folder, "sft.batch_size=6", *settings)
    assert report.loss == pytest.approx(total.item() / (6 * (3 + 2 * weight)), rel=1e-5)


@pytest.mark.slow
def test_more_epochs_take_more_steps_at_a_rate_that_rises_then_falls(random_folder):
    assert len(reports(random_folder)) == 3
    long = reports(random_folder, "sft.epochs=20", "sft.learning_rate=0.003")
    rates = [report.learning_rate for report in long]
    assert (len(rates), rates[0], rates[-1]) == pytest.approx((60, 0.001, 0.00005))
    assert max(rates) == rates[2]
    assert long[-1].loss < long[0].loss / 10


def test_the_warm_up_and_the_decay_shape_the_rate(random_folder):
    shaped = reports(random_folder, "sft.epochs=4", "sft.warmup=0.25", "sft.decay=cosine")
    rates = [report.learning_rate / 0.003 for report in shaped]
    # Twelve steps: a third more on each of the first three; (1 + cos(2 pi / 3)) / 2 on the ninth.
    assert (rates[0], rates[1], rates[8]) == pytest.approx((1 / 3, 2 / 3, 0.25))
