# GRPO with DiagGym's group size.
kind: grpo
group: 16
