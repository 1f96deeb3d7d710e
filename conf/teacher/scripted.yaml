# Asks about facts of the case at random, then gives the right answer.
kind: scripted
