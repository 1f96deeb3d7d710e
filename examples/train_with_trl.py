"""TRL's GRPO trains a doctor in diagtree's environment.

    python examples/train_with_trl.py MODEL CASES OUT STEPS [OVERRIDE...]

MODEL must already know the format of a reply, as a project's outputs/sft/model does.
"""

import sys
from typing import Any

import torch
from datasets import Dataset
from trl.trainer.grpo_config import GRPOConfig
from trl.trainer.grpo_trainer import GRPOTrainer

import diagtree

REPLY_TOKENS, GROUP = 64, 4


def consult(case: diagtree.Case, env: diagtree.Environment, trainer: Any) -> dict[str, Any]:
    """One dialogue. Sampled tokens are kept as they are, and only they are trained on."""
    tokenizer, model = trainer.processing_class, trainer.model

    def written(messages: list[dict[str, Any]]) -> str:
        return str(
            tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        )

    step = env.reset(case)
    prompt = tokenizer.encode(written(step.messages), add_special_tokens=False)
    tokens, is_sampled, earned = list[int](), list[int](), 0.0
    while not step.done:
        context = torch.tensor([prompt + tokens], device=model.device)
        whole = model.generate(context, do_sample=True, top_k=0, max_new_tokens=REPLY_TOKENS)
        reply = whole[0, context.shape[1] :].tolist()
        step = env.step(step, tokenizer.decode(reply, skip_special_tokens=True).strip())
        after = ""
        if not step.done:  # what the template writes between this reply's end and the next one
            *earlier, said, response = step.messages
            after = written([*earlier, said | {"content": "\0"}, response]).partition("\0")[2]
            after = after.removeprefix(tokenizer.decode(reply[-1]))
        given = tokenizer.encode(after, add_special_tokens=False)
        tokens += reply + given
        is_sampled += [1] * len(reply) + [0] * len(given)
        earned += step.reward
    return {
        "prompt_ids": prompt,
        "completion_ids": tokens,
        "env_mask": is_sampled,
        "earned": earned,
    }


def main(model: str, file: str, out: str, steps: str, *overrides: str) -> None:
    cases = {case.id: case for case in diagtree.read_cases(file)}
    settings = GRPOConfig(
        out,
        max_steps=int(steps),
        num_generations=GROUP,
        per_device_train_batch_size=2 * GROUP,
        learning_rate=1e-4,
        logging_steps=1,
        use_cpu=not torch.cuda.is_available(),
        bf16=False,
        gradient_checkpointing=False,
        report_to="none",
        save_strategy="no",
    )
    with diagtree.Environment(list(cases.values()), *overrides) as env:

        def play(prompts: list[str], trainer: Any) -> dict[str, Any]:
            played = [consult(cases[name], env, trainer) for name in prompts]
            return {key: [one[key] for one in played] for key in played[0]} | {"logprobs": None}

        def reward(earned: list[float], **_: object) -> list[float]:
            return earned

        names = Dataset.from_dict({"prompt": list(cases)})
        trainer = GRPOTrainer(model, reward, settings, names, rollout_func=play)
        trainer.train()
    trainer.save_model(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
