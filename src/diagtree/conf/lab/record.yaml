# Only the case's record. Any other exam is not available.
kind: record
