"""Each attention plan and the oneDNN product, against dense torch."""

import shutil
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from diagtree.models import cpu_operators as linear
from diagtree.models.attention import choice, flex, kernels
from diagtree.models.attention.blocks import Blocks, plan_blocks
from diagtree.models.attention.flex import TILE, plan_flex
from diagtree.models.attention.runs import Runs, plan_runs
from diagtree.models.loading import load_language_model
from diagtree.trainer.networks import Actor
from helpers import one_pack, random_model, random_tree, unavailable


def ends_of(seed, prompt_tokens):
    trees = [random_tree(seed + n, prompt_tokens, depth=4) for n in range(2)]
    return one_pack(trees, lambda ends: ends).plan.cpu()


def dense_mask(ends):
    places = torch.arange(len(ends))
    return (places <= places[:, None]) & (places[:, None] < ends)


def dense_attention(ends, query, key, value):
    key, value = (part.repeat_interleave(2, dim=1) for part in (key, value))
    scores = 0.2 * torch.einsum("qhd,khd->hqk", query, key)
    chances = scores.masked_fill(~dense_mask(ends), -torch.inf).softmax(-1)
    return torch.einsum("hqk,khd->qhd", chances, value)


def heads(length):
    torch.manual_seed(0)
    return [torch.randn(length, count, 32, requires_grad=True) for count in (4, 2, 2)]


@pytest.mark.parametrize("planner", [plan_blocks, partial(plan_blocks, block=32), plan_runs])
@pytest.mark.parametrize(("seed", "prompt_tokens"), [(0, 5), (1, 300), (5, 900)])
def test_a_plan_gives_dense_attentions_outputs_and_gradients(planner, seed, prompt_tokens):
    ends = ends_of(seed, prompt_tokens)
    inputs = heads(len(ends))
    outputs = planner(ends).attend(0, *inputs, 0.2), dense_attention(ends, *inputs)
    ours, dense = ([out, *torch.autograd.grad(out.sin().sum(), inputs)] for out in outputs)
    torch.testing.assert_close(ours, dense, atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(384, 384), (401, 400), (5000, 450)])
def test_large_calls_give_what_torchs_kernel_does(queries, keys, causal, monkeypatch):
    upstream, query, key, value = map(
        kernels.heads_first, (*torch.randn(2, queries, 6, 32), *torch.randn(2, keys, 2, 32))
    )

    def results():
        output = kernels.attend(query, key, value, 0.4, causal=causal)
        given = upstream, query, key, value, *output, 0.4
        return [*output, *(kernels.causal_gradients(*given) if causal else [])]

    ours = results()
    monkeypatch.setattr(kernels, "AVAILABLE", False)
    torch.testing.assert_close(ours, results(), atol=1e-4, rtol=1e-4)


def test_long_dialogues_get_runs_and_short_ones_blocks():
    assert isinstance(choice.plan_on_cpu(ends_of(1, 900)), Runs)
    assert isinstance(choice.plan_on_cpu(torch.arange(50) // 10 * 10 + 10), Blocks)
    with_lessons = torch.cat([torch.full([150], 200), torch.arange(151, 201)])
    assert isinstance(choice.plan_on_cpu(with_lessons), Blocks)


@given(st.integers(0, 10**6))
def test_flex_skips_only_empty_tiles_and_leaves_only_full_ones_unmasked(seed):
    ends = ends_of(seed, 600)
    mask, padding = plan_flex(ends).mask, -len(ends) % TILE
    dense = torch.block_diag(dense_mask(ends), torch.eye(padding, dtype=torch.bool))
    tiles = dense.view(len(dense) // TILE, TILE, -1, TILE).sum((1, 3))
    for row, seen in enumerate(tiles):
        partly = mask.kv_indices[0, 0, row, : mask.kv_num_blocks[0, 0, row]]
        wholly = mask.full_kv_indices[0, 0, row, : mask.full_kv_num_blocks[0, 0, row]]
        assert wholly.tolist() == (seen == TILE**2).nonzero()[:, 0].tolist()
        assert partly.tolist() == ((seen > 0) & (seen < TILE**2)).nonzero()[:, 0].tolist()


@pytest.mark.slow
@torch.no_grad()
def test_the_compiled_flex_forward_pass_equals_the_plain_one(random_folder, monkeypatch):
    if not shutil.which("g++"):
        unavailable("FlexAttention on a CPU needs g++")
    monkeypatch.delenv("TORCHDYNAMO_DISABLE", raising=False)  # a vLLM engine on a CPU sets it
    flex._kernel.cache_clear()
    assert flex._kernel() is not flex.flex_attention
    actor, trees = Actor(load_language_model(random_folder)), [random_tree(5, 900, depth=4)]
    fast, plain = (actor(one_pack(trees, planner)).logprobs for planner in (plan_flex, plan_blocks))
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)


def test_the_start_up_check_keeps_a_right_plan_and_replaces_a_wrong_or_broken_one(capsys):
    def sees_siblings(ends):
        return plan_runs(torch.full_like(ends, len(ends)))

    def broken(ends):
        raise RuntimeError("no compiler\nand a long trace")

    check = partial(choice.checked, model=random_model("qwen3"), dtype=torch.float32)
    assert check(plan_runs) is plan_runs
    assert check(plan_runs, dtype=torch.bfloat16) is plan_runs
    assert capsys.readouterr().err == ""
    assert check(sees_siblings, dtype=torch.bfloat16) is check(broken) is plan_blocks
    wrong, failed = capsys.readouterr().err.splitlines()
    assert "is off by a relative" in wrong
    assert "does not run (no compiler)" in failed


@pytest.mark.skipif(not linear.AVAILABLE, reason="oneDNN is used only on x86")
@pytest.mark.parametrize("shape", [(2,), (70,), (1, 300), (3, 9)])
@pytest.mark.parametrize(("bias", "frozen"), [(False, False), (True, False), (True, True)])
def test_a_onednn_layer_gives_torchs_outputs_and_gradients(shape, bias, frozen):
    torch.manual_seed(0)
    layer, rows = torch.nn.Linear(300, 400, bias), torch.randn(*shape, 300, requires_grad=True)
    layer.weight.requires_grad_(not frozen)
    inputs = [rows, *(p for p in layer.parameters() if p.requires_grad)]

    def results():
        output = layer(rows)
        return [output, *torch.autograd.grad(output.sin().sum(), inputs)]

    plain = results()
    linear.use_onednn(layer)
    assert type(layer) is not torch.nn.Linear
    torch.testing.assert_close(results(), plain, atol=1e-4, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(layer(rows), plain[0], atol=1e-4, rtol=1e-4)
