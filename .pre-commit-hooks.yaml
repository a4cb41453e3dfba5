- id: podberth-lint
  name: podberth lint
  description: Finds mistakes in tolerations, selectors, affinity and budgets.
  entry: podberth lint
  language: python
  files: \.ya?ml$
  # Hidden files, and what Helm and kustomize must render first.
  exclude: (^|/)(\.|templates/|(Chart|kustomization|values[^/]*)\.ya?ml$)
  require_serial: true # A budget is judged with the workloads in the other files.
