"""The patient and the judge that compare texts by meaning, with a small local encoder."""
