"""How well a simulator's results agree with real ones."""

import asyncio
from itertools import islice

import numpy as np
import pytest
from scipy.linalg import sqrtm
from transformers import AutoModel, BertConfig

from diagtree.data.case import Case, Exam
from diagtree.data.names import built_in_names
from diagtree.env.judges import LexicalJudge
from diagtree.env.simulators import start_simulator
from diagtree.eval.distributions import (
    Pair,
    diversity,
    frechet_distance,
    numbers,
    numeric_metrics,
    text_metrics,
)
from diagtree.eval.fidelity import _summary, make_embedder, score_fidelity, try_on
from diagtree.utils.concurrency import Runtime
from helpers import make_config

JUDGE = LexicalJudge(built_in_names())


def test_a_trained_model_follows_the_diagnosis_where_the_baseline_cannot(
    world_folder, clinic, cases
):
    config, held_out = make_config(), list(islice(clinic.generate("valid", 0), 120))
    with Runtime() as runtime:
        simulator = runtime.own(start_simulator(config.lab, world_folder, config))
        work = score_fidelity(simulator, held_out, cases, JUDGE, config.fidelity, config.seed)
        fidelity = runtime.run(work)
    ours, baseline = fidelity.metrics["world_model"], fidelity.metrics["baseline"]
    assert ours["step_similarity"] > baseline["step_similarity"] + 0.1
    assert (ours["results"], ours["leak_rate"]) == (120 * len(clinic.exams), 0)
    assert len(fidelity.samples) == ours["results"]
    figures = [name for name, value in ours.items() if isinstance(value, float)]
    assert len(figures) == 12
    assert all(len(ours[f"{name}_ci"]) == 2 for name in figures)


def test_steps_follow_the_true_results_and_a_chain_its_own():
    class Repeater:
        async def simulate(self, case, known, exam, seed):
            return known[-1].result if known else "flu seen"

    real = ["mass seen", "mass seen", "no mass"]
    exams = [{"name": name, "result": result} for name, result in zip("abc", real, strict=True)]
    case = Case(id="c", opening="Cough.", answer="Influenza", exams=exams)
    trial = asyncio.run(try_on(case, Repeater(), JUDGE, 0))
    # After the true results it writes "flu seen", "mass seen", "mass seen": 1, 2 and 1 words of 2.
    assert trial.similarities == [2.5, 5, 2.5]
    # After its own it writes "flu seen" thrice: two results of three share half their words.
    assert ([pair.generated.result for pair in trial.chain], trial.consistent) == (
        ["flu seen"] * 3,
        True,
    )
    other = case.model_copy(update={"exams": case.exams[2:], "answer": "Asthma"})
    trials = [trial, asyncio.run(try_on(other, Repeater(), JUDGE, 0))]
    scores = _summary(trials, built_in_names(), make_embedder(None))
    # The other case has one result, with no word in common, and which does not name asthma.
    assert scores["step_similarity"] == (2.5 + 5 + 2.5 + 0) / 4
    assert (scores["chain_consistency"], scores["leak_rate"]) == (1 / 2, 3 / 4)
    assert (scores["real_leak_rate"], scores["wasserstein"]) == (0, None)


def test_each_labelled_number_is_an_analyte():
    result = (
        "Sodium: Numeric Value: 140.; Units: mEq/L\nPlatelets:\nNumeric Value: 250,000\n"
        "Base excess, Numeric Value: -2.5; Note: Numeric Value: pending; CRP: Numeric Value: <.5"
    )
    assert list(numbers(Exam(name="Panel", result=result))) == [
        ("panel: sodium", 140),
        ("panel: platelets", 250000),
        ("panel: base excess", -2.5),
        ("panel: crp", 0.5),
    ]


def pairs_of(name, diagnosis, real, generated, count):
    sides = (Exam(name=name, result=str(result)) for result in (real, generated))
    return [Pair(diagnosis, *sides)] * count


def test_wasserstein_distances_and_normalised_variance():
    def value(number):
        return f"Numeric Value: {number}"

    # Real: twenty 10s under flu and twenty 30s under asthma, with mean 20 and deviation 10.
    # Generated: the same values under the wrong diagnoses. Pooled they are equal; given the
    # diagnosis each is 20 away, or 2 deviations.
    swapped = pairs_of("A", "flu", value(10), value(30), 20)
    swapped += pairs_of("A", "asthma", value(30), value(10), 20)
    # The same real values, and always 20: each is 1 deviation away, pooled or not.
    flat = pairs_of("B", "flu", value(10), value(20), 20)
    flat += pairs_of("B", "asthma", value(30), value(20), 20)
    too_few = pairs_of("C", "flu", value(1), "No number.", 20)
    scores = numeric_metrics(swapped + flat + too_few)
    assert (scores["analytes"], scores["missing_numbers"]) == (2, 20 / 100)
    assert scores["wasserstein"] == pytest.approx((0 + 1) / 2)
    assert scores["wasserstein_given_diagnosis"] == pytest.approx((2 + 1) / 2)
    # The sample variance is 40 * 100 / 39, over a squared mean of 400; that of B's 20s is 0.
    assert scores["real_normalised_variance"] == pytest.approx(10 / 39)
    assert scores["normalised_variance"] == pytest.approx(10 / 39 / 2)


def test_text_diversity_and_frechet_distance():
    def embed(texts):
        return np.array([{"x": [1.0, 0], "y": [0, 1.0]}[text] for text in texts])

    pairs = pairs_of("CT", "flu", "x", "x", 3) + pairs_of("CT", "flu", "y", "x", 3)
    scores = text_metrics(pairs + pairs_of("CRP", "flu", "Numeric Value: 1", "x", 9), embed)
    # Of the 15 pairs of real reports, 6 have cosine 1 and 9 have 0. The generated are all alike.
    assert (scores["real_text_diversity"], scores["text_diversity"]) == pytest.approx((0.6, 0))
    # The means differ by (0.5, -0.5), and each real coordinate has sample variance 0.3.
    assert (scores["text_exams"], scores["frechet_distance"]) == pytest.approx((1, 0.5 + 0.6))


def test_the_quick_formulas_equal_the_plain_ones():
    one, other = np.random.default_rng(0).normal(size=(2, 30, 5)) * [[[1]], [[2]]]
    a, b = np.cov(one.T), np.cov(other.T)
    plain = ((one.mean(0) - other.mean(0)) ** 2).sum() + np.trace(a + b - 2 * sqrtm(a @ b).real)
    assert frechet_distance(one, other) == pytest.approx(plain)
    unit = one / np.linalg.norm(one, axis=1, keepdims=True)
    assert diversity(unit) == pytest.approx(1 - (unit @ unit.T)[np.triu_indices(30, 1)].mean())


def test_an_encoder_can_embed_the_reports(tmp_path, smol_tokenizer):
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    config = BertConfig(vocab_size=len(smol_tokenizer), num_hidden_layers=1, **sizes)
    AutoModel.from_config(config).save_pretrained(tmp_path)
    smol_tokenizer.save_pretrained(tmp_path)
    texts = ["Clear lungs.", "Clear lungs.", "A mass. " * 900]
    rows = make_embedder(str(tmp_path))(texts)
    assert rows.shape == (3, 8) != make_embedder(None)(texts).shape
    assert rows[0] @ rows[1] == pytest.approx(1) != rows[0] @ rows[2]
