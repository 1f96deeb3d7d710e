# The Qwen3 architecture from scratch, with a tokenizer trained on the SFT dialogues.
kind: tiny
layers: 2  # how many layers the tiny model has
heads: 2  # how many attention heads; each is 32 wide, the least that vLLM's CPU attention takes
expansion: 2  # how many times as wide as the model its feed-forward layers are
vocabulary: 4096  # the most tokens in its vocabulary
# Whether a question that recurs is one token. If false, "Question" is a token apart, so that the model
# first decides whether to ask, and then what.
whole_questions: true
whole_options: true  # whether a list of options that every case shares is one token
terse: false  # whether to spend five tokens on a question and its response, in place of nine
averse_to_repeats: false  # whether its first weights make a token that has occurred less likely
