"""Signs in an evaluation's figures that something is wrong, each with the setting to change."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_CUT_SHORT, _UNREAD = 0.1, 0.2  # shares of the cases


def of_evaluation(metrics: Mapping[str, Any], models: Iterable[str]) -> Iterator[str]:
    for model in models:
        for name, scores in metrics.get(model, {}).items():
            if name.endswith("_without_repeats") or not scores["cases"]:
                continue
            whole = scores.get("over_long", 0) - scores.get("single_turns_over_long", 0)
            cut = whole / (scores["cases"] * scores.get("samples", 1))
            if cut > _CUT_SHORT:
                yield (
                    f"{model} ran out of tokens in {cut:.0%} of the cases of {name}; raise "
                    "consult.reply_tokens or consult.context_tokens"
                )
            if (unread := (scores.get("unparsed") or 0) - cut) > _UNREAD:
                yield (
                    f"{model} gave no answer that could be read in {unread:.0%} of the cases of "
                    f"{name}; say how to answer in consult.instructions, or raise max_turns"
                )


def of_world_model(metrics: Mapping[str, Any]) -> Iterator[str]:
    ours, blind = (
        metrics.get(line, {}).get("step_similarity") for line in ("world_model", "baseline")
    )
    if ours is not None and blind is not None and ours < blind:
        yield (
            f"the lab's made-up results are less like the real ones than another patient's are "
            f"(step similarity {ours:.2f} against {blind:.2f}); raise world_model.epochs, or "
            "choose lab=record"
        )
