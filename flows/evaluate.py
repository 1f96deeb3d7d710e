"""Evaluates the SFT and the trained model on the test sets, beside the reference lines."""

from prefect import flow

from diagtree.config import EvaluateStage
from diagtree.ops.layout import CASES, EVALUATE, SFT, TRAIN, WORLD_MODEL
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.evaluate import bayesian_doctor, evaluate_model, save_results, start


@flow(validate_parameters=False)
def evaluate(config: EvaluateStage, tracker: Tracker) -> None:
    evaluation = start(CASES, WORLD_MODEL / "model", EVALUATE, config)
    evaluate_model(evaluation, "sft", SFT / "model", references=config.evaluate.references)
    evaluate_model(evaluation, "trained", TRAIN / "model", references=False)
    if config.evaluate.references:
        bayesian_doctor(evaluation)
    save_results(evaluation, EVALUATE, tracker)
