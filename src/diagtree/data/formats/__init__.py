"""The public sets' formats. Each turns one record into a draft, or raises a ValueError."""
