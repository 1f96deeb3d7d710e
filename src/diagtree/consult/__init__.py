"""The consultation: replies, patients, teachers, and where text becomes tokens."""
