# One process does it all, and needs no Ray.
kind: local
