"""ATPO, which branches at the states where its critic is uncertain."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from diagtree.rl.algorithm import Algorithm, Level, ValueConfig
from diagtree.rl.credit import LossWeights, assign_credit, loss_weights
from diagtree.rl.tree import Decision, Node, Tree, Uncertainty, known
from diagtree.utils.settings import Positive, Share


class SearchConfig(ValueConfig):
    candidates: Annotated[int, Field(ge=2)]
    alpha: Share
    tau: float
    bypass: Share
    variance_momentum: Annotated[float, Field(gt=0, le=1)]
    variance_sd_floor: Positive


class AtpoConfig(SearchConfig):
    kind: Literal["atpo"]
    visits_at: Literal["state", "child", "nowhere"]
    critic_by_visits: bool

    def build(self, leaf_budget: int) -> Algorithm:
        return Atpo(self, leaf_budget)


def _variance(values: Sequence[float]) -> float:
    mean = fmean(values)
    return fmean([(value - mean) ** 2 for value in values])


@dataclass(frozen=True)
class Moments:
    mean: float
    sd: float


def _blend(earlier: Moments | None, values: Sequence[float], momentum: float) -> Moments:
    newest = Moments(fmean(values), _variance(values) ** 0.5)
    if earlier is None:
        return newest
    return Moments(
        earlier.mean + momentum * (newest.mean - earlier.mean),
        earlier.sd + momentum * (newest.sd - earlier.sd),
    )


@dataclass
class VarianceScale:
    """Running statistics of the variance of Q, from earlier rounds."""

    by_depth: dict[int, Moments] = field(default_factory=dict)
    overall: Moments | None = None

    def z_score(self, variance: float, depth: int, sd_floor: float) -> float:
        moments = self.by_depth.get(depth, self.overall)
        if moments is None:
            return variance
        return (variance - moments.mean) / max(moments.sd, sd_floor)

    def update(self, trees: Iterable[Tree], momentum: float) -> None:
        variances = defaultdict(list)
        for tree in trees:
            for node, _, depth in tree.walk():
                if node.uncertainty:
                    variances[depth].append(node.uncertainty.q_variance)
        for depth, values in variances.items():
            self.by_depth[depth] = _blend(self.by_depth.get(depth), values, momentum)
        if pooled := [value for values in variances.values() for value in values]:
            self.overall = _blend(self.overall, pooled, momentum)


@dataclass
class UncertainSearch(Algorithm):
    """Samples several replies at each state, and keeps them all only where it is uncertain."""

    config: SearchConfig
    leaf_budget: int
    scale: VarianceScale = field(default_factory=VarianceScale)

    def width(self, level: Level) -> int:
        return level.width_within(self.leaf_budget, self.config.candidates)

    def select(self, node: Node, depth: int, seed: int) -> None:
        if len(node.children) == 1:
            node.decision = node.decision or Decision.BUDGET
            return
        node.uncertainty = self._uncertainty(node, depth)
        rng = random.Random(seed)
        if node.uncertainty.total > self.config.tau:
            node.decision = Decision.BRANCH
        elif rng.random() < self.config.bypass:
            node.decision = Decision.BYPASS
        else:
            node.decision = Decision.PRUNE
            survivor = rng.choice(node.children)
            for child in node.children:
                child.kept = child is survivor

    def state(self) -> dict[str, Any]:
        return {"q_variance": asdict(self.scale)}

    def restore(self, state: dict[str, Any]) -> None:
        self.scale = TypeAdapter(VarianceScale).validate_python(state["q_variance"])

    def _uncertainty(self, node: Node, depth: int) -> Uncertainty:
        config = self.config
        q_values = [child.q_value(config.gamma) for child in node.children]
        u1 = abs(known(node.value) - fmean(q_values))
        variance = _variance(q_values)
        u2 = self.scale.z_score(variance, depth, config.variance_sd_floor)
        total = config.alpha * u1 + (1 - config.alpha) * u2
        return Uncertainty(u1, variance, u2, total, config.tau)


@dataclass
class Atpo(UncertainSearch):
    config: AtpoConfig

    def give_credit(self, trees: Sequence[Tree]) -> None:
        for tree in trees:
            assign_credit(tree, self.config.gamma)
        self.scale.update(trees, self.config.variance_momentum)

    def weights(self, trees: Sequence[Tree]) -> dict[Node, LossWeights]:
        config = self.config
        return loss_weights(trees, config.visits_at, critic_by_visits=config.critic_by_visits)
