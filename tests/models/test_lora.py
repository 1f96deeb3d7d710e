"""LoRA: one base model behind the actor, the critic, the reference and the sampler."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForTokenClassification

from diagtree.eval.evaluation import start_doctor
from diagtree.models import loading, lora
from diagtree.models.saving import save_model
from diagtree.rl.credit import assign_credit
from diagtree.trainer.networks import Actor
from diagtree.trainer.policy import PolicyTrainer
from diagtree.trainer.supervised import load_for_fitting
from diagtree.utils.concurrency import Runtime
from helpers import SMALL_RUN, fitted, make_config, one_pack, random_tree, weights
from loops import started

LORA = ["actions=ask", "trainer.lora_rank=4", "algorithm.critic_warmup=0", *SMALL_RUN]


def frozen(model):
    return {p.data_ptr() for p in model.parameters() if not p.requires_grad}


@pytest.mark.parametrize(
    "setting",
    [
        "engine=embedded",
        "trainer.gradient_checkpointing=true",
        "trainer.zero_stage=2",
        pytest.param("engine=vllm", marks=pytest.mark.vllm),
    ],
)
def test_adapters_learn_reach_the_sampler_and_are_saved_merged(
    sft_folder, cases, tmp_path, setting
):
    if setting == "engine=vllm" and torch.cuda.is_available():
        pytest.skip("on a GPU, vLLM runs adapters only in bf16")
    config = make_config(*LORA, "train.actor_learning_rate=0.005", "precision=fp32", setting)
    with started(config, sft_folder, cases[:99], cases[-9:], tmp_path) as run:
        trainer, base = run.trainer, weights(run.trainer.reference.model)
        metrics = run.train().history()
        trainer.export(tmp_path)  # whichever round did best
    assert metrics[1]["kl"] == 0
    assert metrics[3]["kl"] > 0.001  # and the sampler kept up, or the round would have raised
    assert torch.equal(weights(trainer.reference.model), base)
    assert (
        frozen(trainer.networks.actor)
        == frozen(trainer.networks.critic)
        == frozen(trainer.reference)
    )
    if config.engine.kind == "embedded":
        assert frozen(run.rollout.worker.doctor.sampler.cache.model) == frozen(trainer.reference)

    pack = one_pack([random_tree(0)])
    saved = Actor(loading.load_language_model(tmp_path / "model"))(pack).logprobs
    torch.testing.assert_close(saved, trainer.networks.actor(pack).logprobs, atol=1e-4, rtol=0)
    assert (saved - trainer.reference(pack).logprobs).abs().max() > 0.1
    for kind, name in [
        (AutoModelForCausalLM, "model"),
        (AutoModelForTokenClassification, "critic"),
    ]:
        _, report = kind.from_pretrained(tmp_path / name, output_loading_info=True)
        assert not any(report.values())


@pytest.mark.slow
@pytest.mark.parametrize("zero_stage", [0, 2])
def test_in_bf16_the_base_stays_narrow_and_shared_and_the_adapters_wide(random_folder, zero_stage):
    loose = ["train.bf16_logprob_tolerance=99", f"trainer.zero_stage={zero_stage}"]
    config = make_config(*LORA, "precision=bf16", *loose)
    trainer, algorithm = PolicyTrainer(random_folder, config), config.new_algorithm()
    assign_credit(tree := random_tree(0), 1.0)
    trainer.update([tree], algorithm, 0.01)
    assert trainer.update([tree], algorithm, 0.01).kl > 0
    for model in (trainer.networks.actor, trainer.networks.critic):
        assert frozen(model) == frozen(trainer.reference)
        kinds = {(p.requires_grad, p.dtype) for p in model.parameters()}
        assert kinds == {(False, torch.bfloat16), (True, torch.float32)}


def test_a_small_adapter_on_a_bf16_base_keeps_its_effect_in_the_bf16_model_that_is_saved(
    sft_folder, tmp_path
):
    model = lora.adapted(loading.load_language_model(sft_folder, torch.bfloat16), 4, 0)
    layer = model.model.layers[0].mlp.up_proj
    torch.nn.init.constant_(layer.lora_B["default"].weight, 2e-5)
    save_model(model, loading.load_tokenizer(sft_folder), tmp_path)
    saved = AutoModelForCausalLM.from_pretrained(tmp_path)
    base, delta = layer.base_layer.weight.float().cpu(), layer.get_delta_weight("default").cpu()

    def share_kept(weight):
        return (((weight.float() - base) * delta).sum() / delta.square().sum()).item()

    assert saved.dtype == torch.bfloat16
    assert share_kept((base + delta).bfloat16()) < 0.5
    assert share_kept(saved.model.layers[0].mlp.up_proj.weight) == pytest.approx(1, abs=0.15)


def test_a_small_adapter_on_an_fp32_base_survives_saving_and_evaluation(
    sft_folder, tmp_path, monkeypatch
):
    base = loading.load_language_model(sft_folder)
    model = lora.adapted(base, 4, 0)
    layer = model.model.layers[0].mlp.up_proj
    torch.nn.init.constant_(layer.lora_B["default"].weight, 1e-5)
    save_model(model, loading.load_tokenizer(sft_folder), tmp_path)

    narrow = {"auto": torch.bfloat16, "fp32": torch.float32}  # as on a GPU
    monkeypatch.setattr(loading, "compute_dtype", narrow.get)
    config = make_config("engine.cache_gb=0.01")
    with Runtime() as runtime:
        merged, plain = (
            runtime.own(start_doctor(folder, config)).sampler.cache.model
            for folder in (tmp_path, sft_folder)
        )
    assert plain.dtype == torch.bfloat16
    for loaded in (merged, AutoModelForCausalLM.from_pretrained(tmp_path)):
        change = loaded.model.layers[0].mlp.up_proj.weight.cpu() - layer.base_layer.weight.cpu()
        delta = layer.get_delta_weight("default").cpu()
        assert (change - delta).norm() < 0.01 * delta.norm()


@pytest.mark.slow
@pytest.mark.parametrize("new_tokens", [False, True])
def test_fitting_moves_only_adapters_and_any_new_tokens_tables(random_folder, new_tokens):
    def trained(*overrides):
        config = make_config(
            "sft.epochs=20", "sft.batch_size=1", "sft.learning_rate=0.01", *overrides
        )
        model = load_for_fitting(random_folder, config, new_tokens=new_tokens)
        before = {name: p.detach().clone() for name, p in model.named_parameters()}
        first, *_, last = fitted(model, [random_tree(0)], config.sft, config)
        assert last.loss < first.loss - 0.5
        return {
            name: p.numel() for name, p in model.named_parameters() if (p != before[name]).any()
        }

    small, large = trained("trainer.lora_rank=2"), trained("trainer.lora_rank=8")
    plain = {name for name in small if ".lora_" not in name}
    assert plain == ({"model.embed_tokens.weight"} if new_tokens else set())
    assert sum(small.values()) < sum(large.values()) < sum(trained().values())
