# DiagGym's reward, and what we add to it.
correct: 1.0
wrong: 0.0
unanswered: 0.0  # no single answer named, or out of turns or tokens
finished: 0.1  # added to `correct` or `wrong`
exam_f1: 0.5  # times the F1 of the exams ordered against the key exams
# Not in the paper. Each is subtracted.
price: 0.0001  # times an exam's price
turn: 0.005  # for each reply
unsafe: 0.5  # for each exam that is unsafe for this patient
