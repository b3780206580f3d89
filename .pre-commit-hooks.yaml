# Both run on every commit: a deleted file can make a module stale, and pre-commit passes none.
- id: needlr-generate
  name: needlr-gen generate
  description: Check the agent topologies, and write the generated modules.
  entry: needlr-gen generate
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: 3.2.0
- id: needlr-check
  name: needlr-gen check
  description: Check the agent topologies, and fail if a generated module is stale or missing.
  entry: needlr-gen check
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: 3.2.0
