"""A module for each public format. Each turns one record into a draft of our own."""
