"""CUDA, bf16 and FlexAttention together. These skip without a GPU."""

import pytest
import torch

from diagtree.models import loading
from diagtree.models.attention.blocks import plan_blocks
from diagtree.models.attention.choice import fastest_planner
from diagtree.models.attention.flex import plan_flex
from diagtree.trainer.networks import Actor
from helpers import SMALL_RUN, make_config, one_pack, random_tree, state_of
from loops import started

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-3), (torch.bfloat16, 5e-2)])
def test_flex_passes_its_check_and_gives_the_plain_gradients(random_folder, dtype, tolerance):
    actor = Actor(loading.load_language_model(random_folder), dtype=dtype)
    assert fastest_planner(actor.model, dtype) is plan_flex

    def gradient(trees, planner):
        loss = actor(one_pack(trees, planner)).logprobs.sum()
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(actor.parameters()))])

    for seed in range(4):
        trees = [random_tree(seed + n, 900, depth=4) for n in range(3)]
        flex, plain = gradient(trees, plan_flex), gradient(trees, plan_blocks)
        assert (flex - plain).norm() < tolerance * plain.norm()


@pytest.mark.parametrize("engine", ["embedded", pytest.param("vllm", marks=pytest.mark.vllm)])
@pytest.mark.parametrize(
    "setting", ["trainer.zero_stage=2", "trainer.lora_rank=8 trainer.gradient_checkpointing=true"]
)
def test_rounds_train_in_bf16_and_the_sampler_keeps_up(
    sft_folder, cases, tmp_path, engine, setting, small_pieces
):
    overrides = ["actions=ask", "algorithm.critic_warmup=0", "train.actor_learning_rate=0.005"]
    config = make_config(*SMALL_RUN, *overrides, f"engine={engine}", *setting.split())
    with started(config, sft_folder, cases[:99], cases[-9:], tmp_path) as run:
        networks = run.train().trainer.networks
        assert state_of(run.trainer)["actor"]["steps"] > 0
    assert (networks.dtype, networks.actor.model.device.type) == (torch.bfloat16, "cuda")
    assert run.last["kl"] > 0.001
