# JSON Lines, each {"messages": [{"role": ..., "content": ...}, ...]}.
kind: file
path: ???  # the file of dialogues
