"""A project's folder, and the tools that run it: DVC, Prefect, MLflow and git."""
