"""Prefect tasks. They are thin, and take paths, handles and small configs.

None is cached: DVC decides what is stale. Prefect's default policy would hash each argument, and
would miss a file that changed at the same path.
"""
