"""What the `world_model` and `sft` stages share."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from transformers import PreTrainedModel

from diagtree.config import SftStage, WorldModelStage
from diagtree.models import loading
from diagtree.models.config import HubModel, NewModel
from diagtree.ops.tracking.runs import Tracker
from diagtree.rl.tree import Tree
from diagtree.tasks import task
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.trainer.supervised import FitReport, SupervisedTrainer, fit
from diagtree.utils.files import write_csv


@task
def find_model(config: SftStage | WorldModelStage, tracker: Tracker) -> Path | None:
    """The folder of the pretrained model, if the run starts from one."""
    loading.prepare_torch(config.threads)
    if isinstance(config.model, NewModel):
        return None
    folder = loading.model_folder(config.model)
    if isinstance(config.model, HubModel):
        tracker.tag({"model.commit": folder.name})
    return folder


def fit_and_log(
    model: PreTrainedModel,
    chains: Sequence[Tree],
    config: SftStage | WorldModelStage,
    tracker: Tracker,
    checkpoints: Checkpoints,
) -> dict[str, float]:
    """Trains `model` in place, here or on Ray, and saves its curve among the stage's outputs."""
    folder = checkpoints.outputs
    settings = config.sft if isinstance(config, SftStage) else config.world_model
    weight = getattr(settings, "answer_weight", 1.0)

    def log(reports: Sequence[FitReport]) -> None:
        tracker.log_history(
            {r.step: {"loss": r.loss, "learning_rate": r.learning_rate} for r in reports}
        )

    with ExitStack() as stack:
        if config.cluster.kind == "local":
            trainer = SupervisedTrainer(model, config, weight)
        else:
            from diagtree.cluster.trainers import supervised_on_ray

            trainer = stack.enter_context(supervised_on_ray(model, config, weight, config.cluster))
        reports = fit(trainer, chains, settings, config.seed, folder.name, checkpoints, log)
    write_csv(folder / "loss.csv", list(map(asdict, reports)))
    return {"steps": reports[-1].step, "final_loss": reports[-1].loss}
