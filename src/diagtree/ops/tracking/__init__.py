"""MLflow: runs, traces and the model registry. Nothing else imports it."""
