"""Tasks of the `sft` stage."""

from pathlib import Path
from typing import Any

from diagtree.config import SftStage
from diagtree.data.splits import load_cases
from diagtree.env.codec import ChatCodec
from diagtree.env.exported import ModelProtocol, read_about
from diagtree.models.config import HubModel
from diagtree.models.saving import save_model
from diagtree.ops.layout import CASES, SFT
from diagtree.ops.repeating import command_for
from diagtree.ops.tracking.runs import Tracker
from diagtree.report.card import is_from_scratch, write_card
from diagtree.sft.dialogues import as_chains, count_cut, read_dialogues, save_dialogues
from diagtree.sft.student import copy_student, new_student
from diagtree.sft.teachers import teach
from diagtree.tasks import task
from diagtree.tasks.fitting import fit_and_log
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.utils.concurrency import Runtime
from diagtree.utils.files import write_json
from diagtree.utils.terminal import notify

_DIALOGUES = SFT / "dialogues.jsonl"


@task
def write_dialogues(config: SftStage) -> None:
    with Runtime() as runtime:
        save_dialogues(runtime.run(teach(load_cases(CASES / "train.jsonl"), config)), _DIALOGUES)


@task
def train_on_dialogues(
    pretrained: Path | None, config: SftStage, tracker: Tracker, checkpoints: Checkpoints
) -> None:
    taught = read_dialogues(_DIALOGUES, config.consult.instructions["ask"])
    model, tokenizer = new_student(config.model, pretrained, taught, config.consult, config)
    chains = as_chains(taught, ChatCodec(tokenizer), config.consult)
    fitted = fit_and_log(model, chains, config, tracker, checkpoints)
    summary = {"dialogues": len(chains), "cut": count_cut(chains), **fitted}
    save_model(model, tokenizer, SFT / "model")
    _describe(pretrained, config, summary)
    tracker.log_metrics(summary)


@task
def skip_training(pretrained: Path, config: SftStage) -> None:
    if about := read_about(pretrained):
        theirs, ours = about.protocol.settings(), ModelProtocol.of(config).settings()
        if others := [key for key in theirs if theirs[key] != ours.get(key)]:
            notify(f"warning: {pretrained} was trained with another {', '.join(others)}")
    copy_student(pretrained, config.consult, SFT / "model")
    _DIALOGUES.write_text("", encoding="utf-8")
    (SFT / "loss.csv").write_text("step,loss,learning_rate\n", encoding="utf-8")
    _describe(pretrained, config, {"dialogues": 0, "cut": 0, "steps": 0})


def _describe(pretrained: Path | None, config: SftStage, summary: dict[str, Any]) -> None:
    origin: dict[str, Any] = {"from_scratch": not pretrained or is_from_scratch(pretrained)}
    origin |= {} if config.sft.is_skipped else {"teacher": config.teacher.kind}
    origin |= {"base_model": config.model.name} if isinstance(config.model, HubModel) else {}
    write_card(SFT / "model", pretrained, CASES, config, origin, command_for("sft"), sft=summary)
    write_json(SFT / "metrics.json", summary)
