# The tiny model, deciding first whether to ask and then what. It suits a choice of many questions.
defaults:
  - tiny
  - _self_

whole_questions: false
