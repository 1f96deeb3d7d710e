"""Teaching the policy to write down the differential that its own probabilities imply.

Its probability for each option's name is trained by the true answer. What it writes after the
first name is then only a report of those, which a reward alone would teach very slowly.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import exp

from diagtree.env.codec import ChatCodec
from diagtree.env.consultation import Consultation
from diagtree.env.differential import best_list
from diagtree.env.doctors import State
from diagtree.inference.scorers import ReplyScorer
from diagtree.rl.tree import Lesson, Node, Tree
from diagtree.utils.concurrency import gather_all
from diagtree.utils.text import common_start


@dataclass(frozen=True)
class Ranker:
    codec: ChatCodec
    policy: ReplyScorer
    weight: float
    caution: float
    context_tokens: int

    async def add_lessons(self, tree: Tree, states: Mapping[Node, State]) -> None:
        start = states[tree.root].consultation
        if not (start.ranked and start.case.options):
            return
        names, severe = [*map(start.spelling_of, start.case.options)], start.severe_answers()
        begun = {name: self._begun(start, name) for name in names}
        marker = tuple(common_start(one[:-1] for one in begun.values()))
        forms = [one[len(marker) :] for one in begun.values()]

        async def teach(node: Node) -> None:
            room = self.context_tokens - len(context := states[node].context)
            if room < max(map(len, begun.values())):
                return
            scores = await self.policy.logprobs(context + marker, forms)
            chances = [exp(score - most) for most in [max(scores)] for score in scores]
            total = sum(chances)
            belief = {name: chance / total for name, chance in zip(names, chances, strict=True)}
            ranking = best_list(belief, None, severe, self.caution)
            tokens = self.codec.encode_reply(start.write_ranking(ranking))
            if len(tokens) <= room:
                lesson = Lesson(tokens, len(begun[ranking[0].name]), self.weight)
                node.lessons = [*node.lessons, lesson]

        await gather_all(teach(node) for node in tree.nodes() if not node.terminal)

    def _begun(self, start: Consultation, name: str) -> tuple[int, ...]:
        return self.codec.encode_reply(f"{start.answer_marker} {name}", finished=False)
