# @package _global_
# DiagGym's task: the doctor may only order exams.
actions: order
