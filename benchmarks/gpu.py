"""All that needs a GPU: `PYTHONPATH=src python -m benchmarks.gpu`.

The checks and timings need only torch, transformers and peft, and download nothing: the model has
Qwen3-8B's shapes and random weights. The tests of whole rounds follow if diagtree is installed.
"""

import asyncio
import json
import random
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

import torch
from transformers import AutoModelForCausalLM, Qwen3Config

from benchmarks.arithmetic import paths, token_counts
from benchmarks.figures import Samples, repeat, seconds, summary
from diagtree.inference.prefix_cache import PrefixCache
from diagtree.inference.scorers import ReplyScorer
from diagtree.models import loading, lora
from diagtree.models.attention import IMPLEMENTATION, Planner
from diagtree.models.attention.blocks import plan_blocks
from diagtree.models.attention.choice import fastest_planner
from diagtree.models.attention.flex import plan_flex
from diagtree.rl.tree import Node, Tree
from diagtree.trainer.networks import Actor, Critic, trained_parameters
from diagtree.trainer.packing import pack_batches

QWEN3_8B = Qwen3Config(
    vocab_size=151936,
    hidden_size=4096,
    intermediate_size=12288,
    num_hidden_layers=36,
    num_attention_heads=32,
    num_key_value_heads=8,
    head_dim=128,
    tie_word_embeddings=False,
)
REPLY_TOKENS = {"short": 20, "long": 150}
_WIDTHS = 4, 1, 3, 1, 3, 1  # the replies to a state, turn by turn
_PROMPT_TOKENS, _OBSERVATION_TOKENS, _BATCH_TOKENS = 600, 20, 8192
_BF16 = torch.bfloat16


def random_tree(vocabulary: int, reply: int, widths: Sequence[int] = _WIDTHS) -> Tree:
    rng = random.Random(0)

    def tokens(length: int) -> tuple[int, ...]:
        return tuple(rng.choices(range(vocabulary), k=length))

    def replies(widths: Sequence[int]) -> list[Node]:
        width, *later = widths
        nodes = [Node(reply_tokens=tokens(reply), terminal=not later) for _ in range(width)]
        for node in nodes if later else ():
            node.observation_tokens, node.children = tokens(_OBSERVATION_TOKENS), replies(later)
        return nodes

    return Tree("", Node(observation_tokens=tokens(_PROMPT_TOKENS), children=replies(widths)))


def apart(tree: Tree) -> list[Tree]:
    """Each trajectory by itself. Their first tokens differ, so packing shares nothing."""
    chains = []
    for number, path in enumerate(paths(tree)):
        below: list[Node] = []
        for node in reversed(path):
            below = [replace(node, children=below)]
        below[0].observation_tokens = (number, *path[0].observation_tokens[1:])
        chains.append(Tree("", below[0]))
    return chains


class Models:
    """As `profile=atpo_one_gpu` holds them, but with plain AdamW in place of DeepSpeed."""

    def __init__(self, shape: Qwen3Config) -> None:
        torch.manual_seed(0)
        with loading.device():
            base = AutoModelForCausalLM.from_config(
                shape, dtype=_BF16, attn_implementation=IMPLEMENTATION
            )
        self.reference = Actor(base, dtype=_BF16)
        self.actor = Actor(lora.adapted(base, 16, 0), dtype=_BF16)
        self.critic = Critic(loading.with_value_head(lora.adapted(base, 16, 0), 0.0), 5, _BF16)
        self.planner = fastest_planner(base, _BF16)
        for network in (self.actor, self.critic):
            network.model.gradient_checkpointing_enable({"use_reentrant": False})
            network.train()
        trained = [p for one in (self.actor, self.critic) for p in trained_parameters(one).values()]
        self._optimiser = torch.optim.AdamW(trained, lr=1e-5, fused=True)

    def update(self, trees: Sequence[Tree]) -> None:
        """The passes of RL's update. Every reply is made likelier, and every value nearer 1."""
        device = loading.device()
        for pack in pack_batches(trees, _BATCH_TOKENS, device, self.planner):
            with torch.no_grad():
                reference = self.reference(pack).logprobs
            (reference - self.actor(pack, entropy=True).logprobs).mean().backward()
        for pack in pack_batches(trees, _BATCH_TOKENS, device, self.planner, states_only=True):
            (self.critic(pack) - 1).square().mean().backward()
        self._optimiser.step()
        self._optimiser.zero_grad()
        _wait_for_the_device()

    def logprobs(self, tree: Tree, planner: Planner) -> torch.Tensor:
        [pack] = pack_batches([tree], _BATCH_TOKENS, loading.device(), planner)
        return self.actor(pack).logprobs

    def gradient(self, tree: Tree, planner: Planner) -> torch.Tensor:
        weights = list(trained_parameters(self.actor).values())
        parts = torch.autograd.grad(self.logprobs(tree, planner).sum(), weights)
        return torch.cat([part.flatten() for part in parts])

    def searched_logprobs(self, tree: Tree) -> torch.Tensor:
        """Of each reply to the prompt, through the prefix cache that search uses."""
        scorer = ReplyScorer(PrefixCache(self.actor.model, 1.0, _BF16))
        prompt, replies = tree.root.observation_tokens, tree.root.children

        async def score() -> list[float]:
            return await asyncio.gather(*(scorer.logprob(prompt, n.reply_tokens) for n in replies))

        return torch.tensor(asyncio.run(score()))


def _wait_for_the_device() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def check(models: Models, vocabulary: int) -> dict[str, dict[str, float]]:
    tree, first_tokens = random_tree(vocabulary, 20, (3, 2)), random_tree(vocabulary, 1, (32,))
    with torch.no_grad():
        before = models.logprobs(tree, models.planner).mean().item()
    models.update([tree])
    fast, plain = (models.gradient(tree, planner) for planner in (models.planner, plan_blocks))
    gradient_gap = ((fast - plain).norm() / plain.norm()).item()
    with torch.no_grad():
        gain = models.logprobs(tree, models.planner).mean().item() - before
        trained = models.logprobs(first_tokens, models.planner).cpu()
    logprob_gap = (trained - models.searched_logprobs(first_tokens)).abs().mean().item()
    return {
        "flex_attention_is_used": {"passed": models.planner is plan_flex},
        "gradient_is_the_plain_one": {"passed": gradient_gap < 0.1, "relative_gap": gradient_gap},
        "an_update_learns": {"passed": gain > 0, "nats": gain},
        # The limit is the default `train.bf16_logprob_tolerance`.
        "search_agrees_with_the_trainer": {"passed": logprob_gap < 0.15, "nats": logprob_gap},
    }


def time_update(models: Models, tree: Tree, repeats: int) -> Samples:
    def measure() -> dict[str, float]:
        flat, own = seconds(lambda: models.update(chains)), seconds(lambda: models.update([tree]))
        return token_counts([tree]) | {
            "update_seconds": own,
            "update_speedup": flat / own,
        }

    chains = apart(tree)
    models.update([tree])  # to compile the kernels
    return repeat(measure, repeats)


def whole_rounds_pass() -> bool:
    """pytest says which it skipped, and why."""
    if not all(map(find_spec, ["deepspeed", "pytest"])):
        _report(whole_rounds="not run, as they need diagtree installed with its extra `dev`")
        return True
    tests = [sys.executable, "-m", "pytest", "-rs", "tests/models/test_gpu.py"]
    return subprocess.run(tests, stdout=sys.stderr, check=False).returncode == 0


def _report(**figures: object) -> None:
    print(json.dumps(figures), flush=True)


def main(shape: Qwen3Config = QWEN3_8B, repeats: int = 3) -> None:
    loading.prepare_torch(None)
    models = Models(shape)
    _report(checks=(checks := check(models, shape.vocab_size)))
    for name, reply in REPLY_TOKENS.items():
        tree = random_tree(shape.vocab_size, reply)
        _report(**{name: summary(time_update(models, tree, repeats))})
    del models
    if torch.cuda.is_available():
        _report(device=torch.cuda.get_device_name(), peak_bytes=torch.cuda.max_memory_allocated())
        torch.cuda.empty_cache()
    sys.exit(not (whole_rounds_pass() and all(one["passed"] for one in checks.values())))


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("Skipped: there is no GPU.")
    main()
