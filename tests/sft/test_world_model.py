"""The world model: its text, its training, its use as a lab, and its fidelity."""

import asyncio
import copy
import re
from itertools import islice

import numpy as np
import pytest
from scipy.linalg import sqrtm
from transformers import AutoModel, BertConfig

from diagtree.data.case import Case, Exam
from diagtree.data.names import built_in_names
from diagtree.env import world_text
from diagtree.env.codec import WorldCodec
from diagtree.env.judges import LexicalJudge
from diagtree.eval.distributions import (
    Pair,
    diversity,
    frechet_distance,
    numbers,
    numeric_metrics,
    text_metrics,
)
from diagtree.eval.embedding import make_embedder
from diagtree.eval.fidelity import score_fidelity, summarise, try_on
from diagtree.inference.runtime import Runtime
from diagtree.models.loading import load_tokenizer
from diagtree.sft.world_model import add_separator, as_texts
from diagtree.utils.errors import InputError
from helpers import EXAM_CASE, EXAM_RECORD, make_config, random_model, tokens_of

JUDGE = LexicalJudge(built_in_names())


@pytest.fixture(scope="module")
def tokenizer(smol_tokenizer):
    tokenizer = copy.deepcopy(smol_tokenizer)
    model = random_model("llama", vocab_size=len(tokenizer), hidden_size=32, head_dim=8)
    add_separator(model, tokenizer, 0)
    assert model.lm_head.weight.shape[0] == len(smol_tokenizer) + 1
    return tokenizer


def test_a_record_is_the_published_text_with_its_loss_after_the_header(tokenizer):
    exams = [{"name": "ECG", "result": "Normal."}, {"name": "CT", "result": "Clear."}]
    case = Case(id="c", opening="Cough.", answer="Flu", exams=exams)
    codec = WorldCodec(tokenizer)
    [chain] = as_texts([case], codec, 1024, 0).chains
    header = (
        "Cough.\n\nFinal Diagnosis:\nFlu"
        "\nThe following summarizes the results from the patient's medical examination:\n"
    )
    asked = "Exam name:\nECG\nExam results:\nNormal.<SEP>Exam name:\nCT\nExam results:\n"
    assert tokenizer.decode(chain.root.observation_tokens) == header
    assert tokens_of(chain.nodes()) == tokenizer.encode(f"{header}{asked}Clear.<SEP><|endoftext|>")
    prompt = codec.encode(world_text.prompt(case, case.exams[:1], "CT"))
    assert list(prompt) == tokenizer.encode(header + asked)


def test_the_tiny_tokenizer_gives_a_whole_prompt_the_tokens_of_its_pieces(world_folder, cases):
    tokenizer = load_tokenizer(world_folder)
    pieces = world_text.prompt(cases[0], cases[0].exams, "ECG")
    assert list(WorldCodec(tokenizer).encode(pieces)) == tokenizer.encode("".join(pieces))


def test_a_result_cannot_end_itself_or_the_text(tokenizer):
    codec = WorldCodec(tokenizer)
    tokens = codec.encode(world_text.entry(Exam(name="A", result="x<SEP>y<|endoftext|>z")))
    assert [at for at, token in enumerate(tokens) if token in codec.stop_tokens] == [
        len(tokens) - 1
    ]


def test_a_model_without_the_separator_is_no_world_model(smol_tokenizer):
    with pytest.raises(InputError, match="no <SEP> token"):
        WorldCodec(smol_tokenizer)


def test_exams_go_in_time_order_with_ties_shuffled():
    times = {"e": None, "c": 1, "d": 1, "a": 0, "f": None}
    exams = [{"name": name, "result": "", "time": time} for name, time in times.items()]
    case = Case(**EXAM_RECORD | {"exams": exams})
    orders = {"".join(e.name for e in world_text.in_time_order(case, seed)) for seed in range(20)}
    assert orders == {"acdef", "adcef"}


def test_a_long_record_is_cut_at_an_exam_or_refused_and_counted(tokenizer):
    codec = WorldCodec(tokenizer)
    whole = tokens_of(as_texts([EXAM_CASE], codec, 1024, 0).chains[0].nodes())
    assert as_texts([EXAM_CASE], codec, len(whole), 0).cut == 0
    wordy = EXAM_CASE.model_copy(update={"opening": "Pain. " * 200})
    texts = as_texts([EXAM_CASE, wordy], codec, len(whole) - 1, 0)
    assert (len(texts.chains), texts.cut, texts.refused) == (1, 1, 1)
    kept = tokenizer.decode(tokens_of(texts.chains[0].nodes()))
    assert kept.startswith(EXAM_CASE.opening)
    assert kept.endswith("A thick, blind-ending loop.<SEP><|endoftext|>")
    with pytest.raises(InputError, match="no record's first exam fits"):
        as_texts([wordy], codec, len(whole), 0)


def test_a_trained_model_follows_the_diagnosis_where_the_baseline_cannot(
    world_folder, clinic, cases
):
    config, held_out = make_config(), list(islice(clinic.generate("valid", 0), 120))
    with Runtime(make_config()) as runtime:
        simulator = runtime.start_simulator(config.lab, world_folder)
        work = score_fidelity(simulator, held_out, cases, JUDGE, make_embedder(None), config)
        fidelity = runtime.run(work)
    ours, baseline = fidelity.metrics["world_model"], fidelity.metrics["baseline"]
    assert ours["step_similarity"] > baseline["step_similarity"] + 0.1
    assert (ours["results"], ours["leak_rate"]) == (120 * len(clinic.exams), 0)
    assert len(fidelity.samples) == ours["results"]
    figures = [name for name, value in ours.items() if isinstance(value, float)]
    assert len(figures) == 12
    assert all(len(ours[f"{name}_ci"]) == 2 for name in figures)


def test_a_local_labs_seed_temperature_and_length_take_effect(world_folder, cases):
    def results(*overrides):
        lab = make_config("lab=local", f"lab.path={world_folder}", *overrides).lab
        with Runtime(make_config()) as runtime:
            simulate = runtime.start_simulator(lab, None).simulate
            return [runtime.run(simulate(cases[0], [], "Troponin", seed)) for seed in range(8)]

    sampled = results()
    assert results() == sampled
    assert len(set(sampled)) > 1
    [greedy] = set(results("lab.temperature=0"))
    assert re.fullmatch(r"Numeric Value: \d+ ng/L\. Troponin is \w+\.", greedy)
    assert set(results("lab.temperature=0", "lab.max_tokens=1")) == {"Numeric Value:"}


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
    scores = summarise(trials, built_in_names(), make_embedder(None))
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
