# Replies with the fact whose words best match the question. It needs no model.
kind: facts
