"""Both samplers, the critic's scorer and the cache that two of them share, against plain passes."""

import asyncio
import json
import random
import shutil
from collections import Counter
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForTokenClassification

from diagtree.inference.embedded import EmbeddedSampler
from diagtree.inference.engines import EngineConfig, Request
from diagtree.inference.prefix_cache import Cursor, PrefixCache
from diagtree.inference.scorers import CriticScorer
from diagtree.models import cpu_operators
from diagtree.models.attention.cached import CachedPlan
from diagtree.models.loading import load_language_model
from diagtree.utils.errors import InputError, SyncError
from helpers import (
    VOCABULARY,
    count_tokens,
    load_value_model,
    paths,
    plain_logprobs,
    plain_value,
    random_model,
    random_tree,
    tokens_of,
)

PROMPT = tuple(random.Random(0).choices(range(VOCABULARY), k=150))
REQUEST = Request(PROMPT, 8, 1.0, frozenset(), 0)


class Engine:
    def __init__(self, sampler, loop):
        self.sampler, self.run = sampler, loop.run

    def sample(self, *requests):
        async def together():
            return await asyncio.gather(*map(self.sampler.sample, requests))

        return self.run(together())

    def load(self, model):
        self.run(self.sampler.load_weights(model))


@pytest.fixture(scope="module", params=["embedded", pytest.param("vllm", marks=pytest.mark.vllm)])
def started(request, random_folder, tmp_path_factory):
    """On a model whose own settings ask for top-p, top-k and a repetition penalty."""
    folder = shutil.copytree(random_folder, tmp_path_factory.mktemp("engine") / "model")
    wishes = {"do_sample": True, "top_p": 0.3, "top_k": 2, "repetition_penalty": 2.0}
    (folder / "generation_config.json").write_text(json.dumps(wishes))
    with asyncio.Runner() as loop:
        sampler = EngineConfig(kind=request.param, cache_gb=0.1).start(folder, 1024, torch.float32)
        yield Engine(sampler, loop)
        loop.run(sampler.aclose())


@pytest.fixture
def engine(started):
    started.load(random_model("qwen3"))
    return started


def gap(model, request, sample):
    with torch.no_grad():
        plain = plain_logprobs(model, request.prompt, sample.tokens, request.temperature or 1)
    return (plain - torch.tensor(sample.logprobs)).abs().max().item()


@pytest.mark.parametrize("temperature", [0.6, 1.0, 1.3])
def test_logprobs_are_over_the_whole_vocabulary_after_the_temperature(engine, temperature):
    requests = [
        replace(REQUEST, prompt=PROMPT[: 10 + 20 * seed], temperature=temperature, seed=seed)
        for seed in range(8)
    ]
    for request, sample in zip(requests, engine.sample(*requests), strict=True):
        assert len(sample.tokens) == 8
        assert gap(random_model("qwen3"), request, sample) < 1e-4


def test_tokens_are_drawn_from_the_distribution_that_is_reported(engine):
    requests = [Request(PROMPT[:20], 1, 0.6, frozenset(), seed) for seed in range(600)]
    counts = Counter(sample.tokens[0] for sample in engine.sample(*requests))
    logits = random_model("qwen3")(torch.tensor([PROMPT[:20]])).logits[0, -1]
    for token, chance in enumerate((logits / 0.6).softmax(-1).tolist()):
        assert abs(counts[token] - 600 * chance) < 4 * (600 * chance) ** 0.5 + 2
    assert len(counts) > 30


def test_temperature_zero_is_greedy_and_a_stop_token_ends_the_reply(engine):
    plain = random_model("qwen3").generate(torch.tensor([PROMPT]), max_new_tokens=8)
    [greedy, sampled] = engine.sample(replace(REQUEST, temperature=0.0), REQUEST)
    assert list(greedy.tokens) == plain[0, len(PROMPT) :].tolist()
    stop = sampled.tokens[3]
    [stopped] = engine.sample(replace(REQUEST, stop_tokens=frozenset({stop})))
    assert stopped.tokens == sampled.tokens[: sampled.tokens.index(stop) + 1]


def test_a_seed_repeats_its_reply_in_any_batch_and_other_seeds_differ(engine):
    [alone] = engine.sample(replace(REQUEST, seed=2**62 + 3))
    siblings = engine.sample(*(replace(REQUEST, seed=2**62 + n) for n in range(8)))
    assert siblings[3].tokens == alone.tokens
    assert len({sample.tokens for sample in siblings}) == 8


def test_a_child_reuses_its_parents_keys_and_values(engine):
    [parent] = engine.sample(REQUEST)
    request = replace(REQUEST, prompt=(*PROMPT, *parent.tokens, 5, 6, 7))
    [child] = engine.sample(request)
    assert parent.cached_tokens == 0
    assert len(PROMPT) - 32 < child.cached_tokens <= len(request.prompt) - 3
    assert gap(random_model("qwen3"), request, child) < 1e-4


def test_new_tied_weights_take_effect_and_nothing_cached_outlives_the_old(engine, small_pieces):
    engine.sample(REQUEST)
    for seed in (1, 2):
        new = random_model("qwen3", seed=seed)
        engine.load(new)
        [sample] = engine.sample(REQUEST)
        assert sample.cached_tokens == 0
        assert gap(new, REQUEST, sample) < 1e-4
        assert gap(random_model("qwen3", seed=seed - 1), REQUEST, sample) > 0.1


def test_a_cache_that_cannot_be_reset_raises(engine):
    async def load_during_a_request():
        pending = asyncio.create_task(engine.sampler.sample(replace(REQUEST, max_tokens=850)))
        await engine.sampler.sample(replace(REQUEST, max_tokens=2))
        try:
            await engine.sampler.load_weights(weights)
        finally:
            await pending

    weights = random_model("qwen3")
    with pytest.raises(SyncError, match="cannot be reset"):
        engine.run(load_during_a_request())


@pytest.mark.skipif(not cpu_operators.AVAILABLE, reason="oneDNN is used only on x86")
@pytest.mark.parametrize("room", [2**31, 100_000])
def test_laid_out_weights_are_the_present_ones_and_keep_to_their_room(
    random_folder, monkeypatch, room
):
    monkeypatch.setattr(cpu_operators, "_LEAST_WEIGHTS", 0)
    monkeypatch.setattr(cpu_operators, "LAYOUT_BYTES", room)
    with asyncio.Runner() as loop:
        engine = Engine(EmbeddedSampler(load_language_model(random_folder), 0.1), loop)
        for seed in (1, 2):
            engine.load(model := random_model("qwen3", seed=seed))
            assert gap(model, REQUEST, *engine.sample(REQUEST)) < 1e-4
            assert 0 < engine.sampler._layouts._bytes <= room


def test_siblings_share_one_batched_pass_over_their_prompt(random_folder):
    model = load_language_model(random_folder)
    counts = count_tokens(model)
    with asyncio.Runner() as loop:
        requests = [replace(REQUEST, seed=seed) for seed in range(4)]
        Engine(EmbeddedSampler(model, 0.1), loop).sample(*requests)
    assert counts[0] == len(PROMPT)
    assert len(counts) == 8
    assert max(counts[1:]) == 4


def test_a_small_cache_gives_the_same_replies_and_too_small_a_one_says_so(random_folder):
    requests = [replace(REQUEST, prompt=PROMPT[n:], max_tokens=20, seed=n) for n in range(12)]

    def replies(cache_gb):
        model = load_language_model(random_folder)
        counts = count_tokens(model)
        with asyncio.Runner() as loop:
            engine = Engine(EmbeddedSampler(model, cache_gb), loop)
            return [s.tokens for _ in range(2) for s in engine.sample(*requests)], sum(counts)

    (roomy, computed_once), (cramped, computed_again) = replies(0.1), replies(0.001)
    assert cramped == roomy
    assert computed_again > computed_once
    with pytest.raises(InputError, match=r"engine\.cache_gb holds 69 tokens"):
        replies(0.0001)


@pytest.fixture(scope="module")
def both_models(random_folder):
    return load_language_model(random_folder), random_model("qwen3").model


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([0.0005, 0.001, 0.1]))
@torch.no_grad()
def test_the_cache_is_right_and_within_its_limit_whatever_it_evicts(both_models, seed, gigabytes):
    """Sequences branch off earlier ones, some of them long enough to be read in place."""
    (model, plain), rng, known = both_models, random.Random(seed), [[]]
    cache = PrefixCache(model, gigabytes, torch.float32)
    for _ in range(5):
        for _ in range(4):
            known.append(rng.choice(known)[:200] + rng.choices(range(3), k=rng.choice([1, 9, 110])))
        waiting = [Cursor(tokens, len(tokens)) for tokens in rng.sample(known[1:], 4)]
        while waiting:
            for cursor in [waiting.pop(0) for _ in range(cache.advance(waiting))]:
                expected = plain(torch.tensor([cursor.tokens])).last_hidden_state[0]
                torch.testing.assert_close(cache.hidden(cursor.slots), expected, atol=1e-4, rtol=0)
    assert sum(s.nbytes for s in (cache._keys, cache._values, cache._hidden)) <= gigabytes * 2**30


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_siblings_that_share_a_block_see_their_dialogue_and_not_each_other(
    both_models, seed, monkeypatch
):
    """The second turn's dialogues are scattered in the cache, and some replies begin alike."""
    (model, plain), rng, shared = both_models, random.Random(seed), []
    cache, laying_out = PrefixCache(model, 0.1, torch.float32), CachedPlan._sibling_blocks
    monkeypatch.setattr(
        CachedPlan, "_sibling_blocks", lambda *given: shared.append(1) or laying_out(*given)
    )
    dialogues = [PROMPT]
    for counts in ([5], [4, 9, 2]):
        pairs = zip(rng.sample(dialogues, len(counts)), counts, strict=True)
        cursors = [Cursor(list(tokens), 200) for tokens, count in pairs for _ in range(count)]
        for _ in range(6):
            for cursor in cursors:
                cursor.tokens.append(rng.randrange(4))
            assert cache.advance(cursors) == len(cursors)
        for cursor in cursors:
            expected = plain(torch.tensor([cursor.tokens])).last_hidden_state[0]
            torch.testing.assert_close(cache.hidden(cursor.slots), expected, atol=1e-4, rtol=0)
        dialogues = [cursor.tokens for cursor in cursors]
    assert len(shared) >= 6


def test_eviction_drops_branches_that_have_ended_and_keeps_the_trunk(both_models):
    cache = PrefixCache(both_models[0], 0.001, torch.float32)
    branches = [Cursor([*PROMPT, *[token] * 50], 200) for token in range(40)]
    for cursor in [*branches, again := Cursor(branches[0].tokens, 200)]:
        cache.advance([cursor])
    assert cache.capacity < 40 * 50
    assert [cursor.computed for cursor in [*branches, again]] == [200] + [50] * 40


@pytest.mark.parametrize("in_thread", [False, True])
def test_the_critic_computes_each_token_once_and_agrees_with_whole_dialogues(
    random_folder, in_thread
):
    plain = AutoModelForTokenClassification.from_pretrained(random_folder, num_labels=1).eval()
    model = load_value_model(random_folder)
    counts = count_tokens(model)
    scorer = CriticScorer(PrefixCache(model, 0.1, model.dtype), in_thread=in_thread)
    walks = paths(random_tree(5, prompt_tokens=200))
    levels = [{tuple(tokens_of(p[:n])) for p in walks if len(p) > n} for n in (1, 2, 3)]

    async def check():
        for contexts in levels:
            windows = await asyncio.gather(*(scorer.values(context, 5) for context in contexts))
            values = list(map(fmean, windows))
            expected = [plain_value(plain, context).item() for context in contexts]
            assert values == pytest.approx(expected, abs=1e-4)

    for _ in range(2):
        with torch.no_grad():
            plain.model.layers[0].mlp.down_proj.weight.mul_(3)
        model.load_state_dict(plain.state_dict())
        scorer.forget()
        counts.clear()
        asyncio.run(check())
        prefixes = {c[: n + 1] for contexts in levels for c in contexts for n in range(len(c))}
        assert sum(counts) == len(prefixes)


@pytest.mark.vllm
def test_vllm_starts_with_a_cache_setting_below_one_context_and_fills_it(random_folder, capsys):
    with asyncio.Runner() as loop:
        sampler = EngineConfig(kind="vllm", cache_gb=1e-6).start(random_folder, 1024, torch.float32)
        sample = loop.run(sampler.sample(Request((5,) * 1020, 4, 0.0, frozenset(), 0)))
        loop.run(sampler.aclose())
    assert len(sample.tokens) == 4
    assert "to hold one whole context" in capsys.readouterr().err
