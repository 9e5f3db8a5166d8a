# These use the environment that `make lint` creates, and so the pinned versions.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^sklearn_fairda/
        pass_filenames: false
      - id: layers
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^sklearn_fairda/
        pass_filenames: false
