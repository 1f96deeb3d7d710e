# For cases whose findings recur. It asks about a finding as often as the training cases have it.
kind: uninformed
