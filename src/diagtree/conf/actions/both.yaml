# @package _global_
# The doctor may ask where a case has facts, and order where it has exams.
actions: both
