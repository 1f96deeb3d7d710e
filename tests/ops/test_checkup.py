"""`diagtree doctor`."""

import re
from types import SimpleNamespace

import pytest
from transformers import Qwen3Config
from typer.testing import CliRunner

from diagtree.cli import app
from diagtree.config import TrainStage
from diagtree.ops.checkup import checks
from diagtree.ops.checkup.memory import empty_model, memory_needed
from diagtree.ops.checkup.plan import fitted
from diagtree.trainer.policy import PolicyTrainer
from diagtree.utils.errors import InputError
from helpers import RECORD, make_config, write_lines

FEW_CASES = ["data.clinic_train_cases=9", "data.clinic_test_cases=8", "data.valid_cases=7"]
QWEN3_8B = Qwen3Config(
    vocab_size=151936,
    hidden_size=4096,
    intermediate_size=12288,
    num_hidden_layers=36,
    num_attention_heads=32,
    num_key_value_heads=8,
    head_dim=128,
)


@pytest.fixture(autouse=True)
def outside_a_project_with_no_servers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(checks, "users_server", lambda: None)


def problems(findings):
    return {one.topic: f"{one.text} -> {one.remedy}" for one in findings if one.level != "ok"}


def test_the_default_profile_is_ready_and_nothing_is_written(tmp_path):
    result = CliRunner().invoke(app, ["doctor", *FEW_CASES])
    assert result.exit_code == 0, result.output
    assert "9 training, 7 validation and 8 test cases" in result.output
    assert "GB for training" in result.output
    assert list(tmp_path.iterdir()) == []


def test_every_problem_is_listed_with_its_remedy_though_settings_are_missing(tmp_path, monkeypatch):
    QWEN3_8B.save_pretrained("large")
    write_lines(tmp_path / "mine.jsonl", [RECORD | {"answer": "C"}])
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=16e9))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("diagtree.inference.engines.find_spec", lambda name: None)
    settings = ["model=local", "model.path=large", "data.test=mine.jsonl", "engine=vllm"]
    result = CliRunner().invoke(app, ["doctor", *FEW_CASES, *settings, "patient=llm"])
    assert result.exit_code == 1
    for said in (
        "-> add patient.model=... patient.url=...",
        "-> or use engine=embedded",
        "8,190.7 million weights: too slow on a CPU",
        "of 16.0 GB free",
        "-> try trainer.lora_rank=16",
        "mine.jsonl:1 (case c1): the answer 'C' is not one of the options",
    ):
        assert said in result.output


def test_an_endpoint_is_asked_once_and_its_key_is_not_shown(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-canary")
    server.reply = lambda request: "Hi." if request["model"] == "good" else (503, "sk-canary", {})
    config = make_config(*server.overrides("patient", model="good"), *server.overrides("judge"))
    found = list(checks.check_endpoints(config, []))
    assert sorted(one.topic for one in found) == ["judge", "patient"]
    [(topic, said)] = problems(found).items()
    assert (topic, len(server.requests)) == ("judge", 2)
    assert "HTTP 503" in said
    assert "$OPENAI_API_KEY is set" in said
    assert "canary" not in said


def test_a_server_that_does_not_answer_is_named_without_its_password(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url.replace("//", "//me:canary@"))
    [(topic, said)] = problems(checks.check_servers()).items()
    assert topic == "MLflow"
    assert "unset MLFLOW_TRACKING_URI" in said
    assert "canary" not in said


@pytest.mark.slow
def test_a_context_that_the_model_lacks_and_a_full_disk_are_problems(sft_folder, monkeypatch):
    local = ["model=local", f"model.path={sft_folder}"]
    found = problems(checks.check_room(make_config(*local, "consult.context_tokens=2000"), []))
    assert "at most its limit, 1024" in found["model"]
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    assert "make room" in problems(checks.check_room(make_config(*local), []))["disk"]


@pytest.mark.slow
@pytest.mark.parametrize("rank", ["null", 4])
def test_the_estimate_counts_the_weights_that_training_holds(sft_folder, rank):
    config = make_config(f"trainer.lora_rank={rank}")
    actor = PolicyTrainer(sft_folder, config).networks.actor.model
    trained = sum(one.numel() for one in actor.parameters() if one.requires_grad)
    [parts] = memory_needed(config.part(TrainStage), empty_model(actor.config), None, 4).values()
    assert parts["trained weights, with gradients and optimiser"] == 2 * 16 * trained


@pytest.mark.parametrize(
    "saving",
    [
        "trainer.lora_rank=16",
        "trainer.gradient_checkpointing=true",
        "trainer.batch_tokens=512",
        "engine.cache_gb=0.5",
        "algorithm=grpo",
        "cluster=ray",
        "cluster=ray trainer.zero_stage=3",
    ],
)
def test_each_saving_lowers_the_estimate(saving):
    def largest(*overrides):
        config = make_config(*overrides).part(TrainStage)
        processes = memory_needed(config, empty_model(QWEN3_8B), None, 2)
        return max(sum(parts.values()) for parts in processes.values())

    assert largest(*saving.split()) < largest(*saving.split()[:-1])


@pytest.fixture
def on_an_h100(monkeypatch, tmp_path):
    """Settings for Qwen3-8B's shapes, as a run would fit them to 80 GB."""
    QWEN3_8B.save_pretrained("large")
    monkeypatch.setattr("diagtree.models.loading.prepare_torch", lambda threads: None)
    card = SimpleNamespace(total_memory=85e9)
    cuda = SimpleNamespace(is_available=lambda: True, get_device_properties=lambda index: card)
    monkeypatch.setattr("diagtree.ops.checkup.plan.torch", SimpleNamespace(cuda=cuda))
    endpoints = [
        f"{r}.{k}=http://127.0.0.1" for r in ("patient", "teacher") for k in ("url", "model")
    ]

    def settings(*overrides):
        return make_config(
            *endpoints, "model=local", "model.path=large", "precision=bf16", *overrides
        )

    return settings


def test_the_one_gpu_profile_fits_as_it_is_and_larger_caches_are_cut_to_fit(on_an_h100):
    assert fitted(config := on_an_h100("profile=atpo_one_gpu")) == config
    smaller = fitted(on_an_h100("profile=atpo_one_gpu", "engine.cache_gb=64"))
    assert 12 <= smaller.engine.cache_gb < 17
    assert smaller.changed(engine=config.engine) == config
    assert fitted(config.changed(memory_gb=55)).engine.cache_gb < 5


def test_settings_that_cannot_fit_are_refused_with_some_that_do(on_an_h100):
    with pytest.raises(InputError, match=r"RL needs about 3\d\d\.\d GB .* has 76\.5 GB") as refusal:
        fitted(on_an_h100("profile=atpo_paper"))
    [advice] = re.findall(r"it would fit with (.*?)\. ", str(refusal.value))
    assert "lora_rank" in advice
    assert fitted(on_an_h100("profile=atpo_paper", *advice.split())).trainer.lora_rank == 16
    with pytest.raises(InputError, match="use a smaller model"):
        fitted(on_an_h100("profile=atpo_paper", "memory_gb=24"))
