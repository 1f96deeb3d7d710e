"""The model that SFT starts from."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from diagtree.env.config import ConsultConfig
from diagtree.env.templates import fix_template
from diagtree.models.config import Made, ModelConfig, NewModel
from diagtree.models.loading import load_tokenizer, model_folder
from diagtree.sft.dialogues import Dialogue
from diagtree.trainer.config import TrainerSetup
from diagtree.trainer.supervised import load_for_fitting
from diagtree.utils.fingerprint import ABOUT, TRAINED_ON

_MODEL_FILES = (".safetensors", ".json", ".jinja", ".txt", ".model")


def new_student(
    model: ModelConfig,
    pretrained: Path | None,
    dialogues: Sequence[Dialogue],
    limits: ConsultConfig,
    setup: TrainerSetup,
) -> Made:
    """`pretrained` is the model's folder, if the caller has found it already."""
    if isinstance(model, NewModel):
        messages = [message for dialogue in dialogues for message in dialogue.messages]
        return model.for_dialogues(messages, limits.context_tokens, setup.seed)
    folder = pretrained or model_folder(model)
    fix_template(tokenizer := load_tokenizer(folder), thinking=limits.thinking)
    return load_for_fitting(folder, setup), tokenizer


def copy_student(pretrained: Path, limits: ConsultConfig, folder: Path) -> None:
    """In SFT's place. The weights stay as they are, and the chat template is made ready for RL."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in pretrained.iterdir():
        if file.suffix in _MODEL_FILES and file.name not in (ABOUT, TRAINED_ON):
            shutil.copyfile(file, folder / file.name)
    fix_template(tokenizer := load_tokenizer(pretrained), thinking=limits.thinking)
    tokenizer.save_pretrained(folder)
