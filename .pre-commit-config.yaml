# `pre-commit install` runs these before each commit. They use the versions that `make lint` puts into .venv.
repos:
  - repo: local
    hooks:
      - {id: ruff-check, name: ruff check, entry: .venv/bin/ruff check --fix, language: system, types: [python]}
      - {id: ruff-format, name: ruff format, entry: .venv/bin/ruff format, language: system, types: [python]}
      - {id: clang-format, name: clang-format, entry: .venv/bin/clang-format -i, language: system, types: [c++]}
      - {id: mypy, name: mypy, entry: .venv/bin/mypy, language: system, types: [python], pass_filenames: false}
