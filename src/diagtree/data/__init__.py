"""The case, its readers, the splits, public sets and the data suite."""
