"""Our format and the public sets'. Each turns one record into a draft, or raises a ValueError."""
