# The naive Bayes teacher, keeping closer to the question that tells most.
defaults:
  - naive_bayes
  - _self_

sharpness: 6.0
disguise: true
