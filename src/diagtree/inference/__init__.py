"""Sampling and scoring: plain torch on a prefix cache, vLLM, and endpoints."""
