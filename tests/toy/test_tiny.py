"""The tiny model, and its tokenizer."""

import torch

from diagtree.toy.tiny import chat_tokenizer, create_tiny_model
from helpers import make_config


def test_the_tiny_model_has_the_shape_asked_for_and_a_seed_fixes_its_weights():
    words = [{"role": "user", "content": f"{chr(19968 + n)}{chr(21000 + n)}."} for n in range(900)]

    def build(*overrides, seed=0):
        config = make_config(*overrides).model
        return create_tiny_model(config, chat_tokenizer(words * 5, config), 256, seed)

    shaped = build("model.layers=3", "model.heads=1", "model.vocabulary=600").config
    assert (shaped.num_hidden_layers, shaped.hidden_size, shaped.vocab_size) == (3, 32, 600)
    assert build().config.vocab_size > 600
    assert build("model.expansion=3").config.intermediate_size == 3 * 64
    first, again, other = (build(seed=seed).lm_head.weight.clone() for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_the_tiny_tokenizer_makes_a_recurring_clause_one_token_and_can_write_any_text():
    system = {"role": "system", "content": "Ask. Then: answer."}
    tokenizer = chat_tokenizer(
        [system, {"role": "user", "content": "I have a fever."}] * 9, make_config().model
    )
    assert len(tokenizer.encode("\nI have a fever.")) == 1
    assert len(tokenizer.encode("\nAsk. Then: answer.")) == 1
    for text in ["I have a rash , 39.5 °C!", "\u53d1\u70ed\u3002 \n\tx", "\nAsk. Then: answer.!"]:
        assert tokenizer.decode(tokenizer.encode(text)) == text


def test_a_model_that_is_averse_to_repeats_starts_with_what_it_has_seen_least_likely():
    tokenizer, seen = chat_tokenizer([], make_config().model), [20, 40, 60, 80]

    def lowest(averse):
        config = make_config("model=tiny_terse", f"model.averse_to_repeats={averse}").model
        model = create_tiny_model(config, tokenizer, 64, 0)
        model.set_attn_implementation("sdpa")
        return set(model(torch.tensor([[*seen, 100]])).logits[0, -1].argsort()[:5].tolist())

    assert lowest(True) >= set(seen)
    assert not lowest(False) >= set(seen)
