"""Fine-tunes the starting model on a teacher's dialogues."""

from prefect import flow

from diagtree.config import SftStage
from diagtree.project.layout import CASES, SFT
from diagtree.project.tracking import Tracker
from diagtree.tasks.fitting import find_model
from diagtree.tasks.sft import check_model, train_on_dialogues, write_dialogues


@flow(validate_parameters=False)
def sft(config: SftStage, tracker: Tracker) -> None:
    pretrained = find_model(config, tracker)
    check_model(pretrained, config)
    write_dialogues(CASES / "train.jsonl", SFT / "dialogues.jsonl", config)
    train_on_dialogues(pretrained, SFT / "dialogues.jsonl", SFT, config, tracker)
