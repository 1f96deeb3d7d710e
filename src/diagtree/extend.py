"""What an algorithm, a reward or a patient of your own is built from. See docs/extend.md."""

from diagtree.env.consultation import Consultation
from diagtree.env.patients import Chart, Patient
from diagtree.env.reward import Reward
from diagtree.rl.algorithm import Algorithm, Level
from diagtree.rl.tree import Node, Tree
from diagtree.utils.errors import OutageError

__all__ = [
    "Algorithm",
    "Chart",
    "Consultation",
    "Level",
    "Node",
    "OutageError",
    "Patient",
    "Reward",
    "Tree",
]
