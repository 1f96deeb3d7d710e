# @package _global_
defaults:
  - quick-both-atpo_plus
