# `.venv/bin/pre-commit install` enables these. They use the tools of .venv, so their versions are those of the lock.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: unsupported
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: unsupported
        types: [python]
      - id: lint
        name: mypy and import contracts
        entry: make lint
        language: unsupported
        types: [python]
        pass_filenames: false
        stages: [pre-push]
default_install_hook_types: [pre-commit, pre-push]
