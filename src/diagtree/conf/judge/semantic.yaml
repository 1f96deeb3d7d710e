# Compares names by meaning, with a small encoder that is downloaded once and runs on the CPU.
kind: semantic
threshold: 0.5  # the least probability at which an answer is taken for the true diagnosis
exam_threshold: 0.5  # the least probability at which an order is taken for a recorded exam
encoder: null  # a folder with a copy of the encoder; null fetches it from the hub
strict: false  # whether to ignore a second name in brackets or after "due to", as a reward should
