# @package _global_
# The `symptoms` recipe on real paediatric consultations.
defaults:
  - symptoms
  - _self_

profile: mz10

data:
  train: conf/sets/mz10_train.yaml
  test: conf/sets/mz10_test.yaml
