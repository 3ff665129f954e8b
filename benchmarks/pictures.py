"""The manual's pictures: `python -m benchmarks.pictures terminal`, or `chart REPORT...` for reports of `--json`."""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
from html import escape
from pathlib import Path

IMAGES = Path(__file__).parent.parent / "docs" / "images"
_COLOURS = {
    "1": "#ffffff",
    "2": "#8b949e",
    "31": "#ff7b72",
    "32": "#7ee787",
    "33": "#e3b341",
    "36": "#79c0ff",
}
_FILES = {
    ".gitignore": ".env\n",
    ".env": "KEY=1\n",
    "app.py": "import db\n\nPORT = 80\n\ndb.serve(PORT)\n",
    "tests/test_app.py": "import app\n",
}
_COMMANDS = [
    "treehold run --label agent -- sh -c 'rm -r tests .env; sed -i s/80/8080/ app.py'",
    "echo '# typed by me, afterwards' >> app.py",
    "treehold undo",
    "treehold diff 's1^'",
]
_BARS = [
    ("First checkpoint / shadow git", "first_checkpoint", "ratio"),
    ("First checkpoint / restic", "store_size", "ratio"),
    ("One change, no feed / shadow git", "checkpoint_one_change", "ratio"),
    ("One change, feed / shadow git", "feed_checkpoint", "ratio"),
    ("Restore, feed / git reset", "feed_restore", "ratio"),
    ("Undo of a large deletion / git read-tree", "run_and_undo", "ratio"),
    ("Hook after a tool / shadow git", "hooks", "ratio"),
    ("Reused checkout, feed / git worktree add", "drafts", "reused_checkout_ratio"),
    ("First push / restic backup", "remote_beside_restic", "first_push_ratio"),
    ("Clone / restic restore", "remote_beside_restic", "clone_ratio"),
    ("Push of one edit, feed / restic backup", "remote_beside_restic", "edit_ratio"),
    ("Indexed search / ripgrep", "search_indexed", "geometric_mean_ratio"),
    ("Search with no index / ripgrep", "search_unindexed", "ratio"),
]


def _svg(name, width, height, background, parts):
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="monospace"'
    )
    lines = [
        f'{head} font-size="13">',
        f'<rect width="100%" height="100%" rx="6" fill="{background}"/>',
        *parts,
    ]
    (IMAGES / name).write_text("\n".join([*lines, "</svg>\n"]))


def _text(x, y, text, colour):
    return f'<text x="{x:.0f}" y="{y}" fill="{colour}" xml:space="preserve">{escape(text)}</text>'


def _on_a_terminal(command, root):
    ours, theirs = os.openpty()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"TERM": "xterm", "PATH": path, "TREEHOLD_HOME": str(root.parent / "data")}
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    subprocess.run(f"{command} && echo", shell=True, cwd=root, env=environment, check=True, **streams)
    output = os.read(ours, 65536).decode()
    os.close(ours), os.close(theirs)
    return output.splitlines()[:-1]


def terminal():
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in _FILES.items():
            (path := Path(scratch, "project", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        root = Path(scratch, "project")
        lines = [line for each in _COMMANDS for line in (f"\x1b[1m$ {each}", *_on_a_terminal(each, root))]
    texts = []
    for number, line in enumerate(lines):
        colour = _COLOURS[found[1]] if (found := re.match(r"\x1b\[(\d+)m", line)) else "#c9d1d9"
        texts.append(_text(14, 26 + 18 * number, re.sub(r"\x1b\[\d+m", "", line), colour))
    _svg("terminal.svg", 780, 18 * len(lines) + 24, "#0d1117", texts)


def chart(*reports):
    results = {
        name.partition("[")[0]: each
        for report in reports
        for name, each in json.loads(Path(report).read_text())["results"].items()
    }
    parts, even = [_text(14, 22, "treehold against each peer, on the Linux tree (log scale)", "#000")], 480
    for number, (title, scenario, key) in enumerate(_BARS):
        ratio, y = results[scenario][key], 40 + 22 * number
        length, colour = -100 * math.log10(ratio), "#1a7f37" if ratio < 1 else "#cf222e"
        words = f"{max(ratio, 1 / ratio):.{1 if ratio > 0.1 else 0}f}x {'faster' if ratio < 1 else 'slower'}"
        parts += [
            _text(14, y + 12, title, "#000"),
            f'<rect x="{even + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="15" fill="{colour}"/>',
            _text(even + max(length, 0) + 6, y + 12, words, colour),
        ]
    parts.append(f'<path d="M{even} 34v{22 * len(_BARS) + 6}" stroke="#000"/>')
    _svg("performance.svg", 860, 22 * len(_BARS) + 50, "#ffffff", parts)


if __name__ == "__main__":
    {"terminal": terminal, "chart": chart}[sys.argv[1]](*sys.argv[2:])
