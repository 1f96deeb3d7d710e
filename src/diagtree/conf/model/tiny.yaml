# The Qwen3 architecture from scratch, with a tokenizer trained on the SFT dialogues.
kind: tiny
layers: 2
heads: 2  # each 32 wide, the least that vLLM's CPU attention takes
vocabulary: 4096  # at most
# A question that recurs is one token. If false, "Question" is a token apart, so that the model
# first decides whether to ask, and then what.
whole_questions: true
