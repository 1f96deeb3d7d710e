"""The reference's update and critic, which take each dialogue whole and by itself.

Dialogues are laid end to end, so nothing is padded. They get every other saving of ours: the same
attention kernels, logits only at trained positions, and no pass for the old log-probs.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import torch

from benchmarks.arithmetic import NodePath, paths
from diagtree.models.loading import device
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.credit import LossWeights
from diagtree.rl.tree import Tree
from diagtree.trainer.packing import Pack, node_tokens
from diagtree.trainer.policy import PolicyTrainer, Weighting


class FlatTrainer(PolicyTrainer):
    def pack(
        self, trees: Sequence[Tree], algorithm: Algorithm, *, states_only: bool = False
    ) -> tuple[list[Pack], Weighting]:
        """The mean over each path's reply tokens, then over the paths."""
        step = [[replace(node) for node in path] for tree in trees for path in paths(tree)]
        states, weights = sum(len(path) - 1 for path in step), {}
        by_state = getattr(self._config.algorithm, "visits_at", None) == "state"
        for path in step:
            share = 1 / (len(step) * sum(len(node.reply_tokens) for node in path))
            for parent, node in zip([path[0], *path], path, strict=False):
                counted = parent if by_state else node
                weights[node] = LossWeights(share, share / counted.visits, 1 / states)
        packs = self._packs(path[:-1] if states_only else path for path in step)
        return list(packs), weights

    @torch.no_grad()
    def set_values(self, states: Iterable[NodePath]) -> None:
        """Of each path's last node."""
        for pack in self._packs(states, last_only=True):
            for node, value in zip(pack.states, self.networks.critic(pack).tolist(), strict=True):
                node.value = value

    def _packs(self, dialogues: Iterable[NodePath], *, last_only: bool = False) -> Iterator[Pack]:
        batch, size = [], 0
        for path in dialogues:
            length = sum(map(node_tokens, path))
            if batch and size + length > self._config.trainer.batch_tokens:
                yield self._end_to_end(batch, last_only)
                batch, size = [], 0
            batch.append(path)
            size += length
        if batch:
            yield self._end_to_end(batch, last_only)

    def _end_to_end(self, dialogues: list[NodePath], last_only: bool) -> Pack:
        tokens, positions, parents, ends = [], [], [], []
        replies, reply_places, states, state_places = [], [], [], []
        for path in dialogues:
            start = len(tokens)
            for node in path:
                if node.reply_tokens:
                    replies.append(node)
                    reply_places += range(len(tokens), len(tokens) + len(node.reply_tokens))
                tokens += node.reply_tokens + node.observation_tokens
                if node is path[-1] if last_only else not node.terminal:
                    states.append(node)
                    state_places.append(len(tokens) - 1)
            positions += range(len(tokens) - start)
            parents += [-1, *range(start, len(tokens) - 1)]
            ends += [len(tokens)] * (len(tokens) - start)
        tokens, positions, parents, ends, reply_places, state_places = (
            torch.tensor(values, dtype=torch.long, device=device())
            for values in (tokens, positions, parents, ends, reply_places, state_places)
        )
        plan = self.planner(ends)
        return Pack(tokens, positions, parents, plan, replies, reply_places, states, state_places)
