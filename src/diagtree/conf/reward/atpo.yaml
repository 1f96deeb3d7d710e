# ATPO's reward, which looks only at the answer.
correct: 3.0
wrong: 0.0
unanswered: -1.0
finished: 0.0
exam_f1: 0.0
price: 0.0
turn: 0.0
unsafe: 0.0
