# Compares names, after a table of synonyms. Add your own table with judge.synonyms=FILE.
kind: lexical
