"""Speed and memory, as ratios within one run. docs/speed.md has the method and the figures."""
