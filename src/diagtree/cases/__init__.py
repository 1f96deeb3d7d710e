"""Cases: their format, readers, public sets, checks and the embedded clinic."""
