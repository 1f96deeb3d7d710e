# DiagGym's reward, with our own charges for prices, turns and unsafe exams.
correct: 1.0  # paid for the right answer
wrong: 0.0  # paid for a wrong answer
unanswered: 0.0  # paid if no single answer is named, or the turns or tokens run out
finished: 0.1  # paid for any single answer, on top of `correct` or `wrong`
exam_f1: 0.5  # paid times the F1 of the exams ordered against the key exams
price: 0.0001  # charged times the price of each exam or treatment
turn: 0.005  # charged for each reply
unsafe: 0.5  # charged for each exam that is unsafe for this patient
severe_miss: 0.0  # charged if the true condition is severe, and is not in the answer's top three
good_outcome: 1.0  # paid when a treatment helps, unless any harms or is contraindicated
contraindicated: 2.0  # charged for each treatment that is contraindicated, or that harms
needless: 0.05  # charged for each treatment but the first that helps
prognosis: 0.05  # charged times the Brier score of the chance that a treatment was given of helping
