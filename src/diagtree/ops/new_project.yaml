# The files that `diagtree init` starts a project with.
conf/config.yaml: |
  # Your own settings. They win over diagtree's defaults, the profile and any tuned values.
  # `diagtree settings` lists every setting, and where its value comes from. For example:
  #
  # defaults:
  #   - override /algorithm: grpo
  # train:
  #   rounds: 120
conf/layers.yaml: |
  # Written by `diagtree run`: the order in which settings apply. Later ones win.
  defaults: [defaults, _self_, config, chosen]
  hydra:
    searchpath: [pkg://diagtree.conf]
conf/chosen.yaml: |
  # @package _global_
  # Written by `diagtree run`: the overrides in force, so that `dvc exp run` keeps them.
.dvc/config: |
  [core]
      analytics = false
      check_update = false
  [hydra]
      enabled = true
      config_name = layers
.dvc/.gitignore: |
  /config.local
  /tmp
  /cache
.dvcignore: |
  __pycache__
