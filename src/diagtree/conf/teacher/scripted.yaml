# Asks about findings of the case or a similar one at random, then gives the right answer.
kind: scripted
