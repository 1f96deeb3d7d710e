# @package _global_
# A tiny model learns the embedded clinic from scratch, offline. Its values are the defaults.
profile: quick
