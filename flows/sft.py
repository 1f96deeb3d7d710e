"""Fine-tunes the starting model on a teacher's dialogues."""

from pathlib import Path
from tempfile import TemporaryDirectory

from prefect import flow

from diagtree.config import SftStage
from diagtree.project.layout import CASES, SFT
from diagtree.project.tracking import Tracker
from diagtree.tasks.sft import build_tiny_model, find_model, train_on_dialogues, write_dialogues


@flow(validate_parameters=False)
def sft(config: SftStage, tracker: Tracker) -> None:
    pretrained = find_model(config, tracker)
    dialogues = SFT / "dialogues.jsonl"
    write_dialogues(CASES / "train.jsonl", dialogues, config)
    with TemporaryDirectory() as scratch:
        start = pretrained or build_tiny_model(dialogues, Path(scratch), config)
        train_on_dialogues(start, dialogues, SFT, config, tracker)
