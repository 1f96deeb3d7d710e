apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cluster.yaml, job.yaml]
images:
  # The Dockerfile's cuda target. Use a new tag for each build: every pod needs the same code.
  - {name: diagtree, newName: registry.invalid/diagtree, newTag: cuda-1}
