"""Rollout workers and trainer ranks as Ray actors. Nothing else imports Ray."""

import os

# Ray reads it as it is imported. By default it tries a dead address for a quarter of an hour.
os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")
