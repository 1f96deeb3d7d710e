# Replies with the fact that is likeliest to answer, by a small encoder that runs on the CPU.
kind: semantic
threshold: 0.7  # the least probability at which a fact is given; lower gives more, and more wrongly
encoder: null  # a folder with a copy of the encoder; null fetches it from the hub
