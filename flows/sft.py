"""Fine-tunes the starting model on a teacher's dialogues."""

from diagtree.config import SftStage
from diagtree.models.loading import check_model
from diagtree.ops.flow_runs import stage_flow
from diagtree.ops.layout import SFT
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.fitting import find_model
from diagtree.tasks.sft import skip_training, train_on_dialogues, write_dialogues
from diagtree.trainer.checkpoints import Checkpoints


@stage_flow
def sft(config: SftStage, tracker: Tracker, checkpoints: Checkpoints) -> None:
    if pretrained := find_model(config, tracker):
        check_model(pretrained, config.consult.context_tokens)  # before any teacher is paid
        if config.sft.is_skipped:
            skip_training(pretrained, config)
            return
    if checkpoints.start:  # with its dialogues, which an LLM would not give again
        checkpoints.start.restore_outputs(SFT)
    else:
        write_dialogues(config)
    train_on_dialogues(pretrained, config, tracker, checkpoints)
