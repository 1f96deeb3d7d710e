"""Weights that move or are saved in pieces arrive whole."""

import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from diagtree.models import loading, lora
from diagtree.models.pieces import fill, on_host, sliced
from diagtree.models.saving import plain_pieces, save_model
from diagtree.utils.files import sha256
from helpers import random_model

EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(1, 40))
def test_slices_stay_within_their_size_and_fill_the_tensors_again(rows, size):
    tensors = {str(n): torch.rand(count, 3) for n, count in enumerate(rows)}
    empty = {name: torch.full_like(one, -1) for name, one in tensors.items()}
    for piece in sliced(tensors.items(), size):
        assert 0 < sum(len(one.values) for one in piece) <= size
        fill(empty, on_host(piece))
    torch.testing.assert_close(empty, tensors, rtol=0, atol=0)


def test_a_piece_is_sent_without_the_rest_of_its_tensor():
    piece = next(sliced([("w", torch.zeros(10**5))], 10))
    assert len(pickle.dumps(on_host(piece))) < 2000


@pytest.mark.parametrize(
    ("kind", "changes"),
    [("qwen3", {}), ("llama", {"tie_word_embeddings": False}), ("qwen3_moe", EXPERTS)],
)
def test_a_model_that_is_merged_in_pieces_replaces_an_earlier_one_and_loads_whole(
    kind, changes, sft_folder, tmp_path, small_pieces
):
    tokenizer, tokens = loading.load_tokenizer(sft_folder), torch.tensor([[3, 1, 4, 1, 5]])
    save_model(base := random_model(kind, **changes), tokenizer, tmp_path)
    model = lora.adapted(base, 4, 0)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.02)
    save_model(model, tokenizer, tmp_path)
    assert len(list(plain_pieces(model))) > 9
    saved, report = AutoModelForCausalLM.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    torch.testing.assert_close(saved(tokens).logits, model(tokens).logits, atol=1e-4, rtol=0)
    assert not torch.allclose(saved(tokens).logits, base(tokens).logits, atol=0.01)


@pytest.mark.parametrize("as_critic", [False, True])
def test_saving_in_pieces_gives_the_files_that_transformers_writes(
    as_critic, sft_folder, tmp_path, small_pieces
):
    """A checkpoint's origin has their hashes, so they must not change with the way of saving."""
    model, tokenizer = random_model("qwen3"), loading.load_tokenizer(sft_folder)
    if as_critic:
        model = loading.with_value_head(model.bfloat16(), 1.0)
    save_model(model, tokenizer, tmp_path / "ours")
    for saved in (model, tokenizer):
        saved.save_pretrained(tmp_path / "plain")
    ours, plain = ({f.name: sha256(f) for f in (tmp_path / k).iterdir()} for k in ("ours", "plain"))
    assert ours == plain
