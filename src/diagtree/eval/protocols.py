"""The ways in which a doctor is put to a case."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import accumulate, chain

from diagtree.env.actions import Order, Treat, Turn, Unparsed
from diagtree.env.consultation import Consultation, Ending
from diagtree.env.doctors import Doctor
from diagtree.env.environment import Environment
from diagtree.env.judges import Judge
from diagtree.env.parsing import parse_reply
from diagtree.env.reward import is_correct, prognosis_error, score_orders
from diagtree.eval.differentials import differential_now, judge_ranking
from diagtree.eval.transcripts import Care, Outcome, Transcript
from diagtree.utils.concurrency import gather_all
from diagtree.utils.errors import OutageError
from diagtree.utils.seeds import derive_seed
from diagtree.utils.text import fold

# The most exams that the transcript of a single-turn order repeats. Each would otherwise hold all
# that came before it, and a case's would grow with the square of its exams.
_REPEATED_EXAMS = 8
Procedure = Callable[[Consultation, Doctor, Environment, int], Awaitable[Outcome]]


class PartialOutageError(OutageError):
    """Some single turns could not be had. The consultation and the other turns still count."""

    def __init__(self, outcome: Outcome, causes: list[OutageError]) -> None:
        super().__init__(str(causes[0]))
        self.outcome, self.causes = outcome, causes


async def end_to_end(
    start: Consultation, doctor: Doctor, env: Environment, seed: int, *, running: bool = False
) -> Outcome:
    """A whole consultation, from the opening alone. With `running`, the doctor is afterwards made
    to give its differential at each earlier turn."""
    end = await doctor.consult(start, env.visit(start.case, seed), seed)
    transcript = await _judged(end, env.judge)
    if running and transcript.differential:
        states = map(end.earlier, range(len(end.turns) - 1))
        probes = (differential_now(state, doctor, seed) for state in states)
        transcript.differential.running = list(await gather_all(probes))
    if end.allows(Treat):
        errors = [error for error in map(prognosis_error, end.turns) if error is not None]
        transcript.treatment = Care(
            given=end.treatments, good_outcome=end.has_good_outcome, prognosis_errors=errors
        )
    if end.allows(Order):
        exams = await score_orders(end, env.judge)
        transcript.exams = end.exams
        transcript.exam_precision, transcript.exam_recall = exams.precision, exams.recall
    # Where the settings forbid a case's exams, its rubrics ask for what the doctor cannot do.
    if end.allows(Order) or not end.case.exams:
        await _grade_rubrics(transcript, end, env.judge)
    return [transcript]


async def at_once(start: Consultation, doctor: Doctor, env: Environment, seed: int) -> Outcome:
    """The doctor is made to answer, with no question or order."""
    reply = await doctor.forced_reply(start, "answer", seed)
    ending = Ending.forced_by(reply)
    end = start.cut_short(reply.text, ending) if ending else start.conclude(reply.text)
    return [await _judged(end, env.judge)]


async def all_facts(start: Consultation, doctor: Doctor, env: Environment, seed: int) -> Outcome:
    return await at_once(replace(start, shown=start.shown or start.hidden()), doctor, env, seed)


async def with_single_turns(
    start: Consultation, doctor: Doctor, env: Environment, seed: int, *, running: bool = False
) -> Outcome:
    """After the whole consultation: an order before each of the reference's, then a diagnosis."""
    whole = await end_to_end(start, doctor, env, seed, running=running)
    if not start.allows(Order):
        return whole
    states = list(accumulate(start.case.trajectory(), Consultation.follow, initial=start))
    outages: list[OutageError] = []

    async def unless_out(turn: Awaitable[Outcome]) -> Outcome:
        try:
            return await turn
        except OutageError as outage:
            outages.append(outage)
            return []

    turns = [_order(s, doctor, env.judge, derive_seed(seed, len(s.turns))) for s in states[:-1]]
    turns.append(_diagnosis(states[-1], doctor, env, derive_seed(seed, "answer")))
    outcome = [*whole, *chain(*await gather_all(map(unless_out, turns)))]
    if outages:
        outcome[0].single_turns_failed = len(outages)
        raise PartialOutageError(outcome, outages)
    return outcome


async def _diagnosis(state: Consultation, doctor: Doctor, env: Environment, seed: int) -> Outcome:
    [diagnosis] = await at_once(state, doctor, env, seed)
    diagnosis.protocol, diagnosis.duty, diagnosis.leaked = "single_turn", "answer", None
    return [diagnosis]


async def _order(state: Consultation, doctor: Doctor, judge: Judge, seed: int) -> Outcome:
    """A hit names an exam of the record, or a part of one, that has not been shown."""
    reply = await doctor.forced_reply(state, "order", seed)
    ending = Ending.forced_by(reply)
    action = Unparsed(reply.text) if ending else parse_reply(reply.text)
    exam = action.text.partition("\n")[0] if isinstance(action, Order) else None  # of a list
    hit = False
    if exam and (found := await judge.find_exams(exam, state.case.exams)):
        names = list({fold(recorded.name): recorded.name for recorded in found}.values())
        shown = [result.exam for result in state.exams]
        repeats, *wholes_shown = await judge.match_exams([exam, *names], shown)
        hit = not repeats and not all(wholes_shown)
    recent = state.turns if len(state.turns) <= _REPEATED_EXAMS else state.turns[-1:]
    transcript = Transcript(
        protocol="single_turn",
        duty="order",
        case=state.case.id,
        messages=replace(state, turns=(*recent, Turn(reply.text, action))).messages(),
        omitted=2 * (len(state.turns) - len(recent)) or None,
        answer=exam,
        correct=hit,
        ended=Ending.ANSWERED if exam else ending or Ending.INVALID_ANSWER,
    )
    return [transcript]


async def _judged(end: Consultation, judge: Judge) -> Transcript:
    assert end.ended
    told = any(end.case.is_given_away_by(turn.observation, judge.names) for turn in end.turns)
    return Transcript(
        protocol="end_to_end",
        case=end.case.id,
        messages=end.messages(),
        answer=end.answer,
        correct=await is_correct(end, judge),
        ended=end.ended,
        truth=end.case.truth,
        diagnosis=end.answer and end.case.options.get(end.answer, end.answer),
        leaked=told,
        differential=await judge_ranking(end, judge) if end.ranked else None,
    )


async def _grade_rubrics(transcript: Transcript, end: Consultation, judge: Judge) -> None:
    """One that the judge cannot decide is listed, and its points are out of the score."""
    rubrics = end.case.rubrics
    verdicts = await gather_all(judge.meets(rubric, end, transcript.correct) for rubric in rubrics)
    judged = list(zip(rubrics, verdicts, strict=True))
    transcript.unjudged = [rubric.criterion for rubric, met in judged if met is None] or None
    if total := sum(rubric.points for rubric, met in judged if met is not None):
        transcript.rubric_score = sum(rubric.points for rubric, met in judged if met) / total
