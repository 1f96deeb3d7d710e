# For a doctor who treats. The outcome counts for more than the name, and key exams earn nothing.
defaults:
  - diaggym
  - _self_

correct: 0.3
exam_f1: 0.0
price: 0.00002
