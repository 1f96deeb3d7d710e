# Deploys the `pipeline` flow to a work pool: see docs/schedule.md.
name: diagtree

pull:
  - prefect.deployments.steps.git_clone:
      # Credentials come from the worker's own git settings, so that none is stored in Prefect.
      repository: "{{ $DIAGTREE_REPOSITORY }}"
      branch: main

deployments:
  - name: nightly
    entrypoint: diagtree.flows.pipeline.pipeline
    parameters:
      overrides: [schedule.git_remote=origin]
    schedules:
      - cron: 0 2 * * *
        timezone: UTC
    concurrency_limit: 1
    work_pool:
      name: diagtree
