# Your own settings. They win over diagtree's defaults, the profile and any tuned values.
# `diagtree settings` lists every setting, and where its value comes from. For example:
#
# defaults:
#   - override /algorithm: grpo
# train:
#   rounds: 120
