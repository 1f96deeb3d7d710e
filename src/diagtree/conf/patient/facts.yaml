# Replies with the fact whose words best match the question. No model.
kind: facts
