"""One Prefect flow for each stage of `dvc.yaml`. A flow holds only the order of its steps."""
