# @package _global_
# One diagnosis, or one of the options.
consult:
  answer: one
