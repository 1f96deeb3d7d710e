"""The ways in which a doctor is put to a case."""

from diagtree.env.consultation import Consultation, Ending, Turn
from diagtree.env.doctors import Doctor
from diagtree.env.environment import Environment
from diagtree.env.judges import Judge
from diagtree.env.replies import Order, parse_reply
from diagtree.env.reward import is_correct, score_orders
from diagtree.eval.transcripts import Transcript
from diagtree.utils.concurrency import gather_all
from diagtree.utils.seeds import derive_seed
from diagtree.utils.text import fold


async def end_to_end(
    start: Consultation, doctor: Doctor, world: Environment, seed: int
) -> Transcript:
    """A whole consultation, from the opening alone."""
    end = await doctor.consult(start, world.patient, world.workup(start.case, seed), seed)
    transcript = await _judged(end, world.judge)
    if end.may_order:
        exams = await score_orders(end, world.judge)
        transcript.exams = end.reports
        transcript.exam_precision, transcript.exam_recall = exams.precision, exams.recall
        transcript.rubric_score = await _rubric_score(end, transcript.correct, world.judge)
    return transcript


async def answer_at_once(
    state: Consultation, doctor: Doctor, judge: Judge, seed: int
) -> Transcript:
    reply = await doctor.forced_reply(state, "answer", seed)
    if reply.cut_short:
        return await _judged(state.end(reply.text, Ending.TOKEN_LIMIT), judge)
    return await _judged(state.conclude(reply.text), judge)


async def single_turns(
    start: Consultation, doctor: Doctor, judge: Judge, seed: int
) -> list[Transcript]:
    """An order before each of the reference's, then a diagnosis after them all."""
    states = [start]
    for step in start.case.trajectory():
        states.append(states[-1].follow(step))
    *orders, diagnosis = await gather_all(
        [
            *(_order(s, doctor, judge, derive_seed(seed, len(s.turns))) for s in states[:-1]),
            answer_at_once(states[-1], doctor, judge, derive_seed(seed, "answer")),
        ]
    )
    diagnosis.protocol, diagnosis.duty, diagnosis.leaked = "single_turn", "answer", None
    return [*orders, diagnosis]


async def _order(state: Consultation, doctor: Doctor, judge: Judge, seed: int) -> Transcript:
    """A hit names an exam of the record, or a part of one, that has not been shown."""
    reply = await doctor.forced_reply(state, "order", seed)
    action = None if reply.cut_short else parse_reply(reply.text)
    exam = action.exam if isinstance(action, Order) else None
    hit = False
    if exam and (found := await judge.find_exams(exam, state.case.exams)):
        names = list({fold(recorded.name): recorded.name for recorded in found}.values())
        shown = [report.exam for report in state.reports]
        repeats, *wholes_shown = await judge.match_exams([exam, *names], shown)
        hit = not repeats and not all(wholes_shown)
    unread = Ending.TOKEN_LIMIT if reply.cut_short else Ending.INVALID_ANSWER
    return Transcript(
        protocol="single_turn",
        duty="order",
        case=state.case.id,
        messages=state.add(Turn(reply.text)).messages(),
        answer=exam,
        correct=hit,
        ended=Ending.ANSWERED if exam else unread,
    )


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
    )


async def _rubric_score(end: Consultation, correct: bool, judge: Judge) -> float | None:
    rubrics = end.case.rubrics
    if not (total := sum(rubric.points for rubric in rubrics)):
        return None
    met = await gather_all(judge.meets(rubric, end, correct) for rubric in rubrics)
    return sum(rubric.points * is_met for rubric, is_met in zip(rubrics, met, strict=True)) / total
