"""Teaching the policy to write down the differential that its own probabilities imply.

Its probability for each option's name is trained by the true answer. What it writes after the
first name is then only a report of those, which a reward alone would teach very slowly.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from heapq import nlargest
from math import exp

from diagtree.env.codec import ChatCodec
from diagtree.env.config import RewardConfig
from diagtree.env.consultation import Consultation
from diagtree.env.differential import TOP, Candidate
from diagtree.env.doctors import State
from diagtree.inference.scorers import ReplyScorer
from diagtree.rl.tree import Lesson, Node, Tree
from diagtree.utils.concurrency import gather_all
from diagtree.utils.text import common_start


def best_ranking(
    belief: Mapping[str, float], severe: frozenset[str], reward: RewardConfig | None
) -> list[Candidate]:
    """The likeliest, and those of the others whose listing is expected to earn the most. Listing
    a condition at its probability lowers the expected Brier score by the square of that."""
    stake, miss = ((reward.correct - reward.wrong) / 2, reward.severe_miss) if reward else (1, 0)

    def worth(name: str) -> float:
        return belief[name] * (stake * belief[name] + miss * (name in severe))

    first = max(belief, key=belief.__getitem__)
    others = nlargest(TOP - 1, (name for name in belief if name != first), key=worth)
    others.sort(key=lambda name: -belief[name])
    return [Candidate(name, belief[name]) for name in (first, *others)]


@dataclass(frozen=True)
class Ranker:
    codec: ChatCodec
    policy: ReplyScorer
    weight: float
    reward: RewardConfig | None
    """None for a reward of the user's own."""
    context_tokens: int

    async def add_lessons(self, tree: Tree, states: Mapping[Node, State]) -> None:
        start = states[tree.root].consultation
        if not (start.ranked and start.case.options):
            return
        names, case = [*map(start.spelling_of, start.case.options)], start.case
        severe = frozenset(
            start.spelling_of(k) for k, v in case.options.items() if case.is_severe(v)
        )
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
            ranking = best_ranking(belief, severe, self.reward)
            tokens = self.codec.encode_reply(start.write_ranking(ranking))
            if len(tokens) <= room:
                lesson = Lesson(tokens, len(begun[ranking[0].name]), self.weight)
                node.lessons = [*node.lessons, lesson]

        await gather_all(teach(node) for node in tree.nodes() if not node.terminal)

    def _begun(self, start: Consultation, name: str) -> tuple[int, ...]:
        return self.codec.encode_reply(f"{start.answer_marker} {name}", finished=False)
