"""Sampling and scoring: the embedded torch engine, vLLM, and the critic."""
