# Compares names, after a table of synonyms.
kind: lexical
# synonyms: null  # a file of your own synonyms, for any judge
