"""Fine-tuning, and the models that it starts from and saves."""

import json
import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from diagtree.config import HubModel
from diagtree.models import loading
from diagtree.rl.tree import Node, Tree
from diagtree.sft.fine_tuning import fine_tune
from diagtree.toy.tiny import chat_tokenizer, create_tiny_model
from diagtree.utils.errors import InputError
from helpers import make_config, plain_logprobs, random_model


def chain(start):
    answer = Node(reply_tokens=(start, 9), terminal=True)
    question = Node(reply_tokens=(4, start, 6), observation_tokens=(7, 8), children=[answer])
    return Tree("chain", Node(observation_tokens=(1, 2, start), children=[question]))


def reports(folder, *overrides):
    config = make_config("sft.batch_size=2", *overrides)
    model = loading.load_language_model(folder)
    return list(fine_tune(model, [chain(start) for start in range(10, 16)], config))


@pytest.mark.parametrize(("weight", "batch_tokens"), [(1.0, 4096), (8.0, 4096), (8.0, 1)])
def test_the_loss_is_a_weighted_mean_over_reply_tokens_only(random_folder, weight, batch_tokens):
    model, total = random_model("qwen3"), 0
    for n in range(10, 16):
        total -= plain_logprobs(model, (1, 2, n), (4, n, 6)).sum()
        total -= weight * plain_logprobs(model, (1, 2, n, 4, n, 6, 7, 8), (n, 9)).sum()
    settings = [f"sft.answer_weight={weight}", f"trainer.batch_tokens={batch_tokens}"]
    [report] = reports(random_folder, "sft.batch_size=6", *settings)
    assert report.loss == pytest.approx(total.item() / (6 * (3 + 2 * weight)), rel=1e-5)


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


def test_replies_that_sampling_would_cut_off_are_reported(random_folder, capsys):
    reports(random_folder, "consult.reply_tokens=3")
    assert "cut off" not in capsys.readouterr().err
    reports(random_folder, "consult.reply_tokens=2")
    assert "6 of 6 dialogues teach a reply that would be cut off" in capsys.readouterr().err


def test_a_model_with_contradictory_sampling_settings_can_be_saved(random_folder, tmp_path):
    folder = shutil.copytree(random_folder, tmp_path / "model")
    (folder / "generation_config.json").write_text('{"top_p": 0.6, "eos_token_id": [2, 3]}')
    loading.load_language_model(folder).save_pretrained(tmp_path)
    saved = json.loads((tmp_path / "generation_config.json").read_text())
    assert (saved["eos_token_id"], saved.get("top_p")) == ([2, 3], None)


def test_a_saved_model_is_a_plain_folder_with_its_embeddings_still_tied(sft_folder):
    model = AutoModelForCausalLM.from_pretrained(sft_folder)
    tokenizer = AutoTokenizer.from_pretrained(sft_folder)
    assert model.lm_head.weight is model.get_input_embeddings().weight
    dialogue = json.loads((sft_folder.parent / "example.json").read_text())
    inputs = tokenizer.apply_chat_template(
        dialogue, add_generation_prompt=True, return_tensors="pt"
    )
    reply = model.generate(**inputs, max_new_tokens=9)[0, inputs["input_ids"].shape[1] :]
    assert tokenizer.decode(reply).startswith("Question 1: Do you have ")
    assert reply[-1] == tokenizer.eos_token_id


def test_the_tiny_model_has_the_shape_asked_for_and_a_seed_fixes_its_weights():
    words = [{"role": "user", "content": f"{chr(19968 + n)}{chr(21000 + n)}."} for n in range(900)]

    def build(*overrides, seed=0):
        config = make_config(*overrides).model
        return create_tiny_model(config, chat_tokenizer(words * 5, config.vocabulary), 256, seed)

    shaped = build("model.layers=3", "model.heads=1", "model.vocabulary=600").config
    assert (shaped.num_hidden_layers, shaped.hidden_size, shaped.vocab_size) == (3, 32, 600)
    assert build().config.vocab_size > 600
    first, again, other = (build(seed=seed).lm_head.weight.clone() for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_a_pickled_or_incomplete_model_is_refused(random_folder, tmp_path):
    shutil.copy(random_folder / "config.json", tmp_path)
    torch.save(random_model("qwen3").state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"cannot load the model.*safetensors"):
        loading.load_language_model(tmp_path)
    random_model("qwen3", num_hidden_layers=1).save_pretrained(tmp_path)
    shutil.copy(random_folder / "config.json", tmp_path)
    with pytest.raises(InputError, match=r"its weights lack model\.layers\.1"):
        loading.load_language_model(tmp_path)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "gpt2"}, "a gpt2 model; supported are"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "cannot load"),
        ({"model_type": "llama", "max_position_embeddings": 512}, "at most its limit, 512"),
        ({"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 64}, "limit, 64"),
    ],
)
def test_a_model_that_cannot_be_run_faithfully_is_refused(tmp_path, config, cause):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=cause):
        loading.check_model(tmp_path, 1024)


def test_a_hub_model_is_fetched_by_name_and_revision(tmp_path, monkeypatch):
    for commit in ("a" * 40, "b" * 40):
        (tmp_path / "models--clinic--tiny/snapshots" / commit).mkdir(parents=True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    model = HubModel(kind="hub", name="clinic/tiny", revision="b" * 40)
    assert loading.model_folder(model).name == "b" * 40
    with pytest.raises(InputError, match="clinic/absent at revision"):
        loading.model_folder(model.model_copy(update={"name": "clinic/absent"}))
