"""Taking the turns of one case's tree."""

from dataclasses import replace
from functools import cached_property

from diagtree.data.case import Case
from diagtree.env.codec import Tokens
from diagtree.env.consultation import Consultation, Ending
from diagtree.env.environment import Environment, begin
from diagtree.env.local_doctor import LocalDoctor
from diagtree.env.patients import SteadyPatient
from diagtree.env.reward import is_correct
from diagtree.rl.tree import Node, Tree
from diagtree.rollout.value import Appraiser, Stakes
from diagtree.utils.text import common_start


class Encounter:
    """One case's tree as it grows: the state at each node, and the one patient behind them all."""

    def __init__(
        self,
        case: Case,
        seed: int,
        doctor: LocalDoctor,
        world: Environment,
        appraiser: Appraiser | None = None,
    ) -> None:
        self.case, self.seed = case, seed
        self._doctor, self._world, self._appraiser = doctor, world, appraiser
        self._patient, self._workup = SteadyPatient(world.patient, seed), world.workup(case, seed)
        start = doctor.begin(begin(case, world.config))
        root = Node(observation=start.consultation.prompt(), observation_tokens=start.context)
        self.tree, self._states = Tree(case.id, root), {root: start}
        self.prompt_tokens = self.cached_tokens = 0

    async def open(self) -> Node:
        """The root, with its value."""
        await self._appraise(self.tree.root, ())
        return self.tree.root

    def consultation_at(self, node: Node) -> Consultation:
        return self._states[node].consultation

    async def take_turn(self, parent: Node, seed: int) -> Node:
        """A child of `parent`, with its value."""
        before, judge = self._states[parent], self._world.judge
        step = await self._doctor.take_turn(before, self._patient, self._workup, seed)
        self.prompt_tokens += len(before.context)
        self.cached_tokens += step.sample.cached_tokens
        consultation = step.state.consultation
        turn, correct = consultation.turns[-1], await is_correct(consultation, judge)
        node = Node(
            reply=turn.reply,
            observation=turn.observation,
            reply_tokens=step.sample.tokens,
            observation_tokens=step.observation_tokens,
            logprobs=step.sample.logprobs,
            reward=await self._world.reward.of_turn(consultation, correct),
            terminal=consultation.ended is not None,
            correct=correct,
        )
        if turn.report:
            node.source, node.price = turn.report.source, turn.report.price
            node.leaked = turn.report.leaked
        self._states[node] = replace(step.state, context=()) if node.terminal else step.state
        await self._appraise(node, before.context)
        return node

    async def _appraise(self, node: Node, before: Tokens) -> None:
        if appraiser := self._appraiser:
            believes = appraiser.needs_stakes and not node.terminal
            await appraiser.appraise(node, before, await self._stakes(node) if believes else None)

    async def _stakes(self, node: Node) -> Stakes:
        state, reward, case = self.consultation_at(node), self._world.reward, self.case
        other = next((key for key in case.options if key != case.answer), "Unknown")
        right, wrong = (
            state.end(state.write_answer(answer), Ending.ANSWERED, answer)
            for answer in (case.answer, other)
        )
        if_right, if_wrong = await reward.of_turn(right, True), await reward.of_turn(wrong, False)
        return Stakes(*self._right_answer, if_right, if_wrong)

    @cached_property
    def _right_answer(self) -> tuple[Tokens, Tokens]:
        """The tokens that begin any answer, and then this one's own."""
        start, codec = self.consultation_at(self.tree.root), self._doctor.codec
        marker = codec.encode_reply(start.answer_marker, finished=False)
        whole = codec.encode_reply(f"{start.answer_marker} {start.right_answer}", finished=False)
        given = len(common_start([marker, whole]))
        return whole[:given], whole[given:]
