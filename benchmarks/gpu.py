"""The update on a GPU, against the reference's design: `python -m benchmarks.gpu`.

The model is Qwen3-1.7B's shape with random weights, under LoRA. Of diagtree's dependencies this
needs only torch, transformers, peft and DeepSpeed: set PYTHONPATH=src in place of installing it.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from transformers import AutoModelForCausalLM, Qwen3Config

from benchmarks import shapes
from benchmarks.arithmetic import token_counts
from benchmarks.figures import Samples, repeat, seconds, summary
from benchmarks.flat import FlatTrainer
from diagtree.config import parse_config
from diagtree.models import loading
from diagtree.trainer.policy import PolicyTrainer
from diagtree.utils.files import read_yaml
from diagtree.utils.seeds import derive_seed

QWEN3_1_7B = Qwen3Config(
    vocab_size=151936,
    hidden_size=2048,
    intermediate_size=6144,
    num_hidden_layers=28,
    num_attention_heads=16,
    num_key_value_heads=8,
    head_dim=128,
    tie_word_embeddings=True,
)
_REPLY_TOKENS = 20
_ROOT = Path(__file__).parent.parent


def update_speedup(shape: Qwen3Config, leaf_budget: int, repeats: int) -> Samples:
    values = read_yaml(_ROOT / "params.yaml")
    values["algorithm"] = (
        read_yaml(_ROOT / "src/diagtree/conf/algorithm/atpo.yaml") | shapes.BRANCHING
    )
    values["trainer"] |= {"lora_rank": 16, "batch_tokens": 8192}
    # The tree's tokens are random, so no sampler's log-probs are there to be checked.
    values["train"] |= {"logprob_tolerance": 1e9, "bf16_logprob_tolerance": 1e9}
    values["train"] |= {"leaf_budget": leaf_budget, "paths_per_step": leaf_budget}
    config = parse_config(values, "params.yaml")
    seed = derive_seed(shapes.typical_seed(config, "", _REPLY_TOKENS), 1, "")
    trees = [shapes.random_tree(config, seed, _REPLY_TOKENS, shape.vocab_size)]
    with TemporaryDirectory() as folder:
        with loading.device():
            AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16).save_pretrained(folder)
        ours, reference = PolicyTrainer(Path(folder), config), FlatTrainer(Path(folder), config)

    def update(trainer: PolicyTrainer) -> None:
        trainer.update(trees, config.new_algorithm(), config.train.actor_learning_rate)
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    def measure() -> dict[str, float]:
        theirs, own = seconds(lambda: update(reference)), seconds(lambda: update(ours))
        return {
            **token_counts(trees),
            "update_seconds": own,
            "reference_update_seconds": theirs,
            "update_speedup": theirs / own,
        }

    measure()  # compiles the kernels
    return repeat(measure, repeats)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("Skipped: there is no GPU.")
    loading.prepare_torch(None)
    figures = summary(update_speedup(QWEN3_1_7B, 128, 5))
    print(json.dumps({"device": torch.cuda.get_device_name(), "target": 6, **figures}, indent=2))
