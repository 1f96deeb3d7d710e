"""Making the algorithm that the settings name."""

from diagtree import config as settings
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.atpo import Atpo
from diagtree.rl.atpo_plus import AtpoPlus
from diagtree.rl.grpo import Grpo
from diagtree.rl.ppo import Ppo
from diagtree.rl.treepo import Treepo
from diagtree.utils.settings import build


def make_algorithm(stage: settings.TrainStage) -> Algorithm:
    match config := stage.algorithm:
        case settings.AtpoConfig():
            return Atpo(config, stage.train.leaf_budget)
        case settings.AtpoPlusConfig():
            return AtpoPlus(config, stage.train.leaf_budget)
        case settings.GrpoConfig():
            return Grpo(config)
        case settings.PpoConfig():
            return Ppo(config)
        case settings.TreepoConfig():
            return Treepo(config, stage.train.leaf_budget)
    custom: Algorithm = build("algorithm", config, Algorithm)
    return custom
