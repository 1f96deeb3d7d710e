"""The models that training starts from, and those that it saves."""

import json
import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from diagtree.models import loading
from diagtree.models.config import HubModel
from diagtree.utils.errors import InputError
from helpers import random_model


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
