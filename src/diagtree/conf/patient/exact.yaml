# Replies only to "Do you have X?" where X is, to the letter, a finding of the case. It needs no model.
kind: exact
