"""What an algorithm, a reward or a patient of your own is built from. See docs/extend.md."""

from diagtree.consult.consultation import Chart, Consultation, Patient
from diagtree.consult.grading import Reward
from diagtree.errors import OutageError
from diagtree.rl.algorithm import Algorithm, Level
from diagtree.rl.tree import Node, Tree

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
