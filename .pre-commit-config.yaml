# uvx pre-commit install
# The hooks use the project's own environment, so they agree with .ci/run.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff check
        entry: uv run --group test ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: format
        name: ruff format
        entry: uv run --group test ruff format --force-exclude
        language: system
        types: [python]
      - id: layers
        name: import-linter
        entry: uv run --group test lint-imports
        language: system
        files: ^platform/
        pass_filenames: false
