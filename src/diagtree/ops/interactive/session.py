"""One consultation, shown in the terminal turn by turn."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import typer

from diagtree.config import Config, RecordLabConfig, TrainStage
from diagtree.data.case import Case
from diagtree.env.codec import Tokens
from diagtree.env.local_doctor import LocalDoctor
from diagtree.inference.runtime import Runtime
from diagtree.inference.sampler import Sample
from diagtree.ops.interactive.person import UNKNOWN, Person
from diagtree.ops.interactive.saved import critic_beside, open_explorer
from diagtree.rl.tree import known
from diagtree.rollout.episode import Encounter
from diagtree.utils.seeds import derive_seed
from diagtree.utils.terminal import printable


def consult(model: Path, case: Case, cases: Sequence[Case], config: Config, *, watch: bool) -> None:
    """The rules and the decoding are evaluation's."""
    lab = config.lab if config.evaluate.use_lab else RecordLabConfig(kind="record")
    rules = {"lab": lab, "max_turns": config.evaluate.max_turns or config.max_turns}
    stage = config.part(TrainStage).model_copy(update=rules)
    with Runtime(stage) as runtime:
        explorer = open_explorer(runtime, model, [case], stage)
        world, doctor = explorer.world.priced_by(cases), explorer.doctor
        if not watch:
            person = Person(cases)
            world = replace(world, patient=person, simulator=person)
        aloud = _Aloud(doctor.sampler, doctor.codec, doctor.limits, config.evaluate.temperature)
        seed = derive_seed(config.seed, "evaluate", case.id)
        encounter = Encounter(case, seed, aloud, world, explorer.appraiser)
        runtime.run(_take_turns(encounter, _parts_of_value(model, case, stage)))


class _Aloud(LocalDoctor):
    """Shows a reply before anyone responds to it."""

    async def sample(self, prompt: Tokens, seed: int) -> Sample:
        sample = await super().sample(prompt, seed)
        _say("Doctor", self.codec.decode_reply(sample.tokens))
        return sample


async def _take_turns(encounter: Encounter, parts: Sequence[str]) -> None:
    case, seed = encounter.case, encounter.seed
    node = await encounter.open()
    while not node.terminal:
        _say("Patient" if node.source is None else "Lab", node.observation)
        if parts:
            amounts = {"belief": node.belief, "critic": known(node.value) - node.belief}
            terms = " + ".join(f"{part} {amounts[part]:.2f}" for part in parts)
            whole = f"value {node.value:.2f} = " if len(parts) > 1 else ""
            typer.secho(f"  ({whole}{terms})", dim=True)
        node = await encounter.take_turn(node, seed := derive_seed(seed, "turn"))
    if not encounter.consultation_at(node).answer:
        _say("Result", "The doctor gave no diagnosis that could be read.")
    if case.answer != UNKNOWN:
        verdict = "Right" if node.correct else "Wrong"
        _say("Result", f"{verdict}. The answer to {case.id} is {case.truth}.")


def _parts_of_value(model: Path, case: Case, config: TrainStage) -> list[str]:
    """A belief is in the true answer, so it needs a case that has one."""
    known_parts = {
        "belief": config.has_belief and case.answer != UNKNOWN,
        "critic": critic_beside(model, config),
    }
    return [part for part, is_known in known_parts.items() if is_known]


def _say(speaker: str, text: str) -> None:
    typer.echo(typer.style(f"{speaker}:".ljust(9), bold=True) + printable(text, indent=9))
