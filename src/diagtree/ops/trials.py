"""One contender's training to the token budget, and the archive that keeps finished ones."""

import gc
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from diagtree.cluster.config import LocalCluster
from diagtree.config import STAGES
from diagtree.data.splits import CaseSet, load_cases, load_tests
from diagtree.env.codec import ChatCodec
from diagtree.eval.comparison import Finished, Point, Score
from diagtree.eval.evaluation import open_environment
from diagtree.loop import Run, start_sides, train
from diagtree.models.loading import prepare_torch
from diagtree.models.saving import save_model
from diagtree.ops.compare import Trial
from diagtree.ops.layout import CASES, SFT, WORLD_MODEL
from diagtree.ops.tracking.runs import tracked_run
from diagtree.rollout.side import Lookahead
from diagtree.rollout.worker import Inputs, RolloutWorker
from diagtree.sft.dialogues import as_chains, read_dialogues
from diagtree.sft.student import new_student
from diagtree.sft.teachers import teach
from diagtree.trainer.supervised import SupervisedTrainer, fit
from diagtree.utils import stopping
from diagtree.utils.concurrency import Runtime
from diagtree.utils.fingerprint import fingerprint
from diagtree.utils.store import key_for
from diagtree.utils.terminal import progress_bar

# The shares of the budget at which a run is validated. Most of the learning comes early.
MARKS = (1 / 24, 1 / 12, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 5 / 6, 1)
_RESULT = "result.json"


class Archive:
    def __init__(self, folder: Path, trials: Sequence[Trial]) -> None:
        """The folders are chosen now, so an edit while the comparison runs moves none."""
        inputs = [CASES, SFT / "model", WORLD_MODEL / "model"]

        @cache
        def shared(name: str) -> list[str]:
            config = next(trial.config for trial in trials if trial.name == name)
            return [
                fingerprint(s, config.part(STAGES[s]), inputs).key for s in ("train", "evaluate")
            ]

        sft = fingerprint("sft", trials[0].config.part(STAGES["sft"])).key
        self._students = {
            seed: folder.parent / "sft" / f"seed{seed}-{sft[:12]}"
            for seed in {trial.seed for trial in trials}
        } | {trials[0].config.seed: SFT / "model"}
        self._folders = {}
        for trial in trials:
            key = key_for(shared(trial.name), sft, trial.tokens, trial.split)
            preset = re.split(r"\W", trial.name)[0]
            self._folders[trial.name, trial.seed] = folder / f"{preset}-seed{trial.seed}-{key[:12]}"

    def folder_of(self, trial: Trial) -> Path:
        return self._folders[trial.name, trial.seed]

    def student_of(self, trial: Trial) -> Path:
        """Each seed has an SFT model of its own. The first seed's is the project's."""
        return self._students[trial.seed]

    def recall(self, trial: Trial) -> Finished | None:
        """None if the run did not finish, or its record was cut short."""
        try:
            return Finished.model_validate_json((self.folder_of(trial) / _RESULT).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def make_room(self, trial: Trial) -> Path:
        """An empty folder for the run's model, trees and curves."""
        shutil.rmtree(folder := self.folder_of(trial), ignore_errors=True)
        folder.mkdir(parents=True)
        return folder

    def keep(self, trial: Trial, finished: Finished) -> None:
        (self.folder_of(trial) / _RESULT).write_text(finished.model_dump_json(), encoding="utf-8")


@dataclass(kw_only=True)
class BudgetedRun(Run):
    """It lasts for a number of generated tokens, and is tested along the way."""

    trial: Trial
    test: Callable[[], Score]
    log_round: Callable[[Mapping[str, Any], int], None]
    """It is given a round's metrics, and the tokens generated so far."""

    @property
    def tokens(self) -> int:
        return int(sum(row["tokens_generated"] for row in self.progress.metrics.values()))

    def share_left(self, number: int) -> float:
        """Of the budget, before that round."""
        earlier = (row for done, row in self.progress.metrics.items() if done < number)
        return 1 - sum(row["tokens_generated"] for row in earlier) / self.trial.tokens

    def lookahead(self) -> Lookahead:
        return replace(super().lookahead(), last_round=sys.maxsize)

    def validation_is_due(self) -> bool:
        return self._marks_passed() > 0

    def rounds(self) -> Iterator[int]:
        trial = self.trial
        self.sft = self.trained = self.test()
        self.curve = [Point(tokens=0, seconds=0, accuracy=self.sft.accuracy)]
        with progress_bar(f"{trial.name}, seed {trial.seed}", trial.tokens, "token") as bar:
            while self.tokens < trial.tokens:
                yield self.done + 1
                self._test_and_log()
                bar.update(min(self.tokens, trial.tokens) - bar.n)

    def _marks_passed(self) -> int:
        return sum(self.tokens >= mark * self.trial.tokens for mark in MARKS[len(self.curve) - 1 :])

    def _test_and_log(self) -> None:
        metrics = self.history()[self.done]
        if passed := self._marks_passed():
            if self.progress.best == self.done:
                self.trained = self.test()
            phases = [phase for one in self.progress.seconds.values() for phase in one.items()]
            seconds = sum(spent for name, spent in phases if name != "validate")
            accuracy = metrics[f"kept_{self.trial.split}_accuracy"] = self.trained.accuracy
            self.curve += passed * [Point(tokens=self.tokens, seconds=seconds, accuracy=accuracy)]
        self.log_round(metrics, self.tokens)


def teach_student(trial: Trial, folder: Path) -> None:
    """As the `sft` stage would at the trial's seed, but an LLM teacher is not paid again."""
    config = trial.config.changed(seed=trial.seed)
    if config.sft.is_skipped:
        shutil.copytree(SFT / "model", folder.with_suffix(".partial"), dirs_exist_ok=True)
        folder.with_suffix(".partial").rename(folder)
        return
    prepare_torch(config.threads)
    if config.teacher.kind == "llm":
        dialogues = read_dialogues(SFT / "dialogues.jsonl", config.consult.instructions["ask"])
    else:
        with Runtime() as runtime:
            dialogues = runtime.run(teach(load_cases(CASES / "train.jsonl"), config))
    model, tokenizer = new_student(config.model, None, dialogues, config.consult, config)
    chains = as_chains(dialogues, ChatCodec(tokenizer), config.consult)
    trainer = SupervisedTrainer(model, config, config.sft.answer_weight)
    fit(trainer, chains, config.sft, config.seed, "sft")
    save_model(model, tokenizer, unfinished := folder.with_suffix(".partial"))
    unfinished.rename(folder)


def run_trial(
    trial: Trial, student: Path, folder: Path, log: Callable[[Mapping[str, Any], int], None]
) -> Finished:
    config, testing = trial.config.changed(seed=trial.seed), trial.config.for_testing()
    cases, valid = load_cases(CASES / "train.jsonl"), load_cases(CASES / "valid.jsonl")
    tests = load_tests(CASES) if trial.split == "test" else [CaseSet("valid", "valid", [*valid])]
    inputs = Inputs(student, WORLD_MODEL / "model", [*cases, *valid])
    with Runtime() as runtime:
        rollout, trainer = start_sides(runtime, inputs, config, LocalCluster(kind="local"))
        assert isinstance(rollout.worker, RolloutWorker)
        doctor = rollout.worker.doctor.at_temperature(config.evaluate.temperature)
        env = runtime.own(open_environment(testing, inputs.world_model))

        def test() -> Score:
            return runtime.run(Score.of(doctor, env, tests, testing))

        run = BudgetedRun(config, cases, valid, folder, trial=trial, test=test, log_round=log)
        train(run, rollout, trainer)
    repeats = [f"{one.name}/{case}" for one in tests for case in one.repeats]
    return Finished(curve=run.curve, sft=run.sft, trained=run.trained, repeats=repeats)


def train_and_test(trial: Trial, archive: Archive, parent: str) -> None:
    """In MLflow, a step of its metrics is a count of generated tokens."""
    stopping.listen()  # it may be a process of its own
    stopping.check()
    settings = trial.config.changed(seed=trial.seed)
    with tracked_run(f"{trial.name}-seed{trial.seed}", settings, parent) as tracker:
        student, folder = archive.student_of(trial), archive.make_room(trial)
        archive.keep(trial, run_trial(trial, student, folder, tracker.log_metrics))
    gc.collect()  # or this run's models could stay in memory through the next
