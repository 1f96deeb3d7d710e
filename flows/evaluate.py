"""Evaluates the SFT and the trained model on the test sets, beside the reference lines."""

from diagtree.data.splits import load_tests
from diagtree.eval.config import EvaluationConfig
from diagtree.eval.evaluation import Evaluation
from diagtree.ops.flow_runs import stage_flow
from diagtree.ops.layout import CASES, EVALUATE, SFT, TRAIN, WORLD_MODEL
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.evaluate import save_results, test_model, test_naive_bayes, test_references


@stage_flow
def evaluate(config: EvaluationConfig, tracker: Tracker) -> None:
    evaluation = Evaluation(load_tests(CASES), config, EVALUATE, WORLD_MODEL / "model")
    test_model(evaluation, "sft", SFT / "model", references=config.evaluate.references)
    test_model(evaluation, "trained", TRAIN / "model", references=False)
    if config.evaluate.references:
        test_references(evaluation)
    if config.evaluate.naive_bayes:
        test_naive_bayes(evaluation, CASES / "train.jsonl")
    save_results(evaluation, config, tracker)
