"""Speed and memory, beside peers in the same run: `.venv/bin/python -m benchmarks --help`."""
