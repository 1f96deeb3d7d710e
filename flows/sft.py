"""Fine-tunes the starting model on a teacher's dialogues."""

from prefect import flow

from diagtree.config import SftStage
from diagtree.ops.layout import CASES, SFT
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.fitting import find_model
from diagtree.tasks.sft import check_model, train_on_dialogues, write_card, write_dialogues
from diagtree.trainer.checkpoints import Checkpoints


@flow(validate_parameters=False)
def sft(config: SftStage, tracker: Tracker, checkpoints: Checkpoints) -> None:
    pretrained = find_model(config, tracker)
    check_model(pretrained, config)
    if checkpoints.start:  # with its dialogues, which an LLM would not give again
        checkpoints.start.restore_outputs(SFT)
    else:
        write_dialogues(CASES / "train.jsonl", SFT / "dialogues.jsonl", config)
    train_on_dialogues(pretrained, SFT / "dialogues.jsonl", SFT, config, tracker, checkpoints)
    write_card(SFT, CASES, config)
