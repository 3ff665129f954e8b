"""A notebook that nbformat 5.11 saved. Its file is not named `.ipynb`, so that formatters leave it alone."""

import json
from pathlib import Path

SALES = Path(__file__).with_name("sales.ipynb.json").read_bytes()


def as_jupyter_saves(content):
    return (json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n").encode()


def sources(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]
