"""What the `world_model` and `sft` stages share."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.config import HubModel, SftStage, TinyModel, WorldModelStage
from diagtree.models import loading
from diagtree.ops.tracking.runs import Tracker
from diagtree.trainer.supervised import FitReport
from diagtree.utils.files import write_csv


@task(cache_policy=NO_CACHE)
def find_model(config: SftStage | WorldModelStage, tracker: Tracker) -> Path | None:
    """The folder of the pretrained model, if the run starts from one."""
    loading.prepare_torch(config.threads)
    if isinstance(config.model, TinyModel):
        return None
    folder = loading.model_folder(config.model)
    if isinstance(config.model, HubModel):
        tracker.tag({"model.commit": folder.name})
    return folder


def follow(reports: Iterable[FitReport], folder: Path, tracker: Tracker) -> dict[str, float]:
    """Runs a fit to its end, logging and saving its curve."""
    curve = []
    for report in reports:
        curve.append(asdict(report))
        tracker.log_metrics(
            {"loss": report.loss, "learning_rate": report.learning_rate}, report.step
        )
    write_csv(folder / "loss.csv", curve)
    return {"steps": report.step, "final_loss": report.loss}
