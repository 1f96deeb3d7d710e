# Written by `diagtree run`: the order in which settings apply. Later ones win.
defaults: [defaults, _self_, config, chosen]
hydra:
  searchpath: [pkg://diagtree.conf]
