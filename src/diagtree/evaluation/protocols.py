"""The ways in which a model is put to a set of cases."""

from collections.abc import Awaitable, Callable, Sequence

from diagtree.cases.case import Case
from diagtree.concurrency import run_each
from diagtree.consult.consultation import Consultation
from diagtree.consult.replies import ANSWER_MARKER
from diagtree.engines.doctor import Doctor
from diagtree.seeds import derive_seed


async def consult_on(
    cases: Sequence[Case], doctor: Doctor, temperature: float, label: str
) -> list[Consultation]:
    """A whole consultation for each case, less those lost to an outage."""
    return await _each(
        lambda case, seed: doctor.consult(case, temperature, seed), cases, doctor, label
    )


async def answer_at_once(
    cases: Sequence[Case], doctor: Doctor, temperature: float, label: str, *, all_facts: bool
) -> list[Consultation]:
    """The reply is begun with the answer's marker, so the model cannot ask."""

    async def answer(case: Case, seed: int) -> Consultation:
        state = doctor.begin(case, case.facts if all_facts else ())
        step = await doctor.take_turn(state, temperature, seed, start=ANSWER_MARKER)
        return step.state.consultation

    return await _each(answer, cases, doctor, label)


async def _each(
    work: Callable[[Case, int], Awaitable[Consultation]],
    cases: Sequence[Case],
    doctor: Doctor,
    label: str,
) -> list[Consultation]:
    config = doctor.config
    return await run_each(
        lambda case: work(case, derive_seed(config.seed, "evaluate", case.id)),
        cases,
        label=label,
        concurrency=config.consult.concurrency,
        max_failed_share=config.consult.max_failed_share,
    )
