"""Our GRPO against TRL's `GRPOTrainer`, on the same dialogues.

TRL gets its turns through `rollout_func`, from vLLM with its prefix cache. That is sent the weights
before each round, as in TRL's colocated mode.
"""

import os
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from transformers import PrinterCallback, TrainerCallback

from benchmarks.arithmetic import paths, token_counts
from benchmarks.designs import Ours
from benchmarks.figures import Samples, repeat
from benchmarks.peers import engine
from benchmarks.workloads import Workload
from diagtree.inference.engines import Sampler
from diagtree.models.cpu_operators import use_onednn
from diagtree.models.loading import load_tokenizer
from diagtree.rollout.side import RolloutSide
from diagtree.trainer.networks import Networks
from diagtree.utils.concurrency import Runtime

# Dialogues in one of TRL's forward passes. On a CPU, 4 and 8 are as fast, within noise.
_MICRO_BATCH = 1


class StepTimer(TrainerCallback):
    """Leaves out what `train()` sets up before its step."""

    def on_step_begin(self, *_: object, **__: object) -> None:
        self._start = perf_counter()

    def on_search_end(self) -> None:
        self.search_seconds = perf_counter() - self._start

    def on_step_end(self, *_: object, **__: object) -> None:
        self.seconds = perf_counter() - self._start


def _trainer(
    workload: Workload, runtime: Runtime, sampler: Sampler, folder: str, timer: StepTimer
) -> Any:
    """Each `train()` is one round: its dialogues, then one optimiser step."""
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    config = workload.config
    worker = workload.start_worker(
        runtime, Networks(workload.model, config, to_train=False), sampler
    )
    rollout = RolloutSide(worker, runtime, config.consult)
    dialogues = len(workload.cases) * config.algorithm.group

    def play(prompts: list[str], trainer: GRPOTrainer) -> dict[str, Any]:
        runtime.run(sampler.load_weights(trainer.model))
        batch = rollout.collect(workload.cases, 1, config.new_algorithm())
        timer.on_search_end()
        chains = [path for tree in batch.trees for path in paths(tree)]
        assert len(chains) == len(prompts)
        parts = [[(n.reply_tokens, n.observation_tokens) for n in chain[1:]] for chain in chains]
        return {
            "prompt_ids": [list(chain[0].observation_tokens) for chain in chains],
            "completion_ids": [[t for ours, theirs in p for t in ours + theirs] for p in parts],
            "env_mask": [[m for a, b in p for m in [1] * len(a) + [0] * len(b)] for p in parts],
            "logprobs": None,
            "returned": [sum(node.reward for node in chain) for chain in chains],
        }

    def reward(returned: list[float], **_: object) -> list[float]:
        return returned

    arguments = GRPOConfig(
        folder,
        model_init_kwargs={"dtype": "float32"},
        bf16=False,
        gradient_checkpointing=False,
        use_cpu=True,
        report_to="none",
        save_strategy="no",
        disable_tqdm=True,
        max_steps=1,
        num_generations=config.algorithm.group,
        per_device_train_batch_size=_MICRO_BATCH,
        gradient_accumulation_steps=dialogues // _MICRO_BATCH,
        learning_rate=config.train.actor_learning_rate,
        beta=config.loss.kl,
    )
    trainer = GRPOTrainer(
        str(workload.model),
        reward,
        arguments,
        Dataset.from_dict({"prompt": [case.opening for case in workload.cases]}),
        processing_class=load_tokenizer(workload.model),
        rollout_func=play,
    )
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(timer)
    use_onednn(trainer.model)
    use_onednn(trainer.ref_model)
    return trainer


def against_trl(workload: Workload, suffix: str, *, on_vllm: bool = False) -> Samples:
    """`on_vllm`, we sample on the very engine that TRL does, and otherwise on the embedded one."""

    def measure() -> dict[str, float]:
        trainer.train()
        runtime.run(ours.worker.doctor.sampler.load_weights(ours.trainer.networks.actor.model))
        theirs, played = timer.seconds, ours.play()
        own = played.seconds["round"]
        return {
            **token_counts(played.batch.trees),
            **{f"{phase}_seconds": played.seconds[phase] for phase in ("search", "update")},
            "trl_search_seconds": timer.search_seconds,
            "trl_update_seconds": theirs - timer.search_seconds,
            "dialogues_per_second": dialogues / own,
            "trl_dialogues_per_second": dialogues / theirs,
            f"trl_speedup{suffix}": theirs / own,
        }

    dialogues = len(workload.cases) * workload.config.algorithm.group
    with (
        Runtime() as runtime,
        TemporaryDirectory() as folder,
        engine("vllm", workload, runtime) as sampler,
    ):
        # In this order, or TRL would find DeepSpeed's process group and wrap its model for it.
        trainer = _trainer(workload, runtime, sampler, folder, timer := StepTimer())
        ours = Ours(workload, runtime, sampler if on_vllm else None)
        measure()  # untimed, so that neither pays for growing its heap
        return repeat(measure, 1)  # a round takes minutes
