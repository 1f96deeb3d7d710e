# @package _global_
# Written by `diagtree run`: the overrides in force, so that `dvc exp run` keeps them.
{}
