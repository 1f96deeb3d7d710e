"""Tasks of the `sft` stage."""

import asyncio
from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.config import SftStage, TinyModel
from diagtree.data.splits import load_cases
from diagtree.env.codec import ChatCodec
from diagtree.models import loading
from diagtree.ops.tracking.runs import Tracker
from diagtree.report.card import write_sft_card
from diagtree.sft.dialogues import read_dialogues, save_dialogues
from diagtree.sft.fine_tuning import as_chain, count_cut, fine_tune
from diagtree.sft.teachers import teach
from diagtree.tasks.fitting import follow
from diagtree.toy.tiny import chat_tokenizer, create_tiny_model
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.trainer.supervised import load_for_fitting
from diagtree.utils import stopping
from diagtree.utils.files import read_json, write_json


@task(cache_policy=NO_CACHE)
def check_model(pretrained: Path | None, config: SftStage) -> None:
    if pretrained:
        loading.check_model(pretrained, config.consult.context_tokens)


@task(cache_policy=NO_CACHE)
def write_dialogues(cases: Path, dialogues: Path, config: SftStage) -> None:
    with asyncio.Runner() as runner:
        save_dialogues(stopping.run(runner, teach(load_cases(cases), config)), dialogues)


@task(cache_policy=NO_CACHE)
def train_on_dialogues(
    pretrained: Path | None,
    dialogues: Path,
    folder: Path,
    config: SftStage,
    tracker: Tracker,
    checkpoints: Checkpoints,
) -> None:
    context_tokens = config.consult.context_tokens
    taught = read_dialogues(dialogues, config.consult.instructions.ask)
    if isinstance(config.model, TinyModel):
        messages = [message for dialogue in taught for message in dialogue.messages]
        tokenizer = chat_tokenizer(
            messages, config.model.vocabulary, whole_questions=config.model.whole_questions
        )
        model = create_tiny_model(config.model, tokenizer, context_tokens, config.seed)
    else:
        assert pretrained
        model = load_for_fitting(pretrained, config)
        tokenizer = loading.load_tokenizer(pretrained)
    codec = ChatCodec(tokenizer)
    chains = [as_chain(dialogue, codec, context_tokens) for dialogue in taught]
    fitted = follow(fine_tune(model, chains, config, checkpoints), folder, tracker)
    summary = {"dialogues": len(chains), "cut": count_cut(chains), **fitted}
    loading.save_model(model, tokenizer, folder / "model")
    write_json(folder / "metrics.json", summary)
    tracker.log_metrics(summary)


@task(cache_policy=NO_CACHE)
def write_card(folder: Path, cases: Path, config: SftStage) -> None:
    write_sft_card(folder / "model", cases, config, read_json(folder / "metrics.json"))
