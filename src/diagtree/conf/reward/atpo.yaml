# ATPO's reward, which looks only at the answer.
correct: 3.0
wrong: 0.0
unanswered: -1.0
finished: 0.0
exam_f1: 0.0
price: 0.0
turn: 0.0
unsafe: 0.0
severe_miss: 0.0
good_outcome: 1.0
contraindicated: 2.0
needless: 0.05
prognosis: 0.05
