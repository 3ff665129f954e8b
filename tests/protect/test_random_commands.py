"""After one undo, all that a random command changed is back or named, and earlier work is untouched."""

import random
import subprocess

import pytest

from treehold import Workspace

from support.effort import IS_LONG
from support.trees import make, snapshot

SEEDS = 2000 if IS_LONG else 40
SEEDS_THAT_MOVE_NODE_MODULES = (50, 308, 473)
BUDGET = 200
LARGE = 300
DIRECTORIES = ["src", "src/data", "data", "data/deep", "node_modules", "data/node_modules"]
FILES = [f"{directory}/{name}" for directory in [".", *DIRECTORIES] for name in ("a", "b.bin", "large.bin")]


def random_command(rng):
    file, other = rng.sample(FILES, 2)
    directory, other_directory = rng.sample([*DIRECTORIES, "new", "new/data"], 2)
    word = rng.randbytes(4).hex()
    commands = [
        f"rm {file}",
        f"cp {file} {other}",
        f"mv {file} {other}",
        f"rm -r {directory}",
        f"rm {directory}/*",
        f"mv {directory} {other_directory}",
        f"mkdir -p {directory}; echo {word} > {directory}/{word}",
        f"rm -r {directory}; echo {word} > {directory}",
        "rm .gitignore",
        "echo src >> .gitignore",
    ]
    # Rewriting a file in place is the change inside a rebuildable directory that cannot be seen from outside it.
    in_place = [f"echo {word} > {file}", f"echo {word} >> {file}", f": > {file}", f"chmod 600 {file}"]
    return rng.choice(commands + in_place)


def is_beneath(path, named):
    return any(path == name or path.startswith(name + "/") for name in named)


@pytest.mark.parametrize("seed", sorted({*range(SEEDS), *SEEDS_THAT_MOVE_NODE_MODULES}))
def test_one_undo_restores_or_names_every_change(root, seed):
    rng = random.Random(seed)
    make(root, {path: b"\0" + rng.randbytes(LARGE if "large" in path else 8) for path in FILES})
    make(root, {".gitignore": b"data/\n*.bin\nnode_modules/\n"})
    with Workspace.open(root, protect=BUDGET, watch=rng.choice(["never", "always"])) as ws:
        with ws.record(protect=True) as earlier:
            make(root, {"earlier.txt": b"work", "earlier.bin": b"\0work"})
        before = snapshot(root)
        commands = [random_command(rng) for _ in range(rng.randint(1, 4))]
        with ws.record(protect=True) as step:
            for command in commands:
                subprocess.run(["sh", "-c", command], cwd=root, capture_output=True)
                if rng.random() < 0.3:
                    ws.status()
        after = snapshot(root)
        not_looked_at = {item.path for item in step.omitted if item.path.endswith("node_modules")}
        if {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)} <= {
            path for path in before.keys() | after.keys() if is_beneath(path, not_looked_at)
        }:
            return  # Nothing that treehold looks at has changed, and the step says where it did not look.
        result = ws.undo()

    assert result.reverted == (step,), commands
    now = snapshot(root)
    named = {item.path for item in result.skipped} | not_looked_at
    differing = {path for path in before.keys() | now.keys() if before.get(path) != now.get(path)}
    # A rebuildable directory that the step moved is said to be not looked at under its new name.
    old_names = {item.path for item in earlier.omitted if item.path.endswith("node_modules")}
    if not_looked_at:
        differing -= {path for path in before.keys() & now.keys() if is_beneath(path, old_names)}
    assert not [path for path in differing if not is_beneath(path, named)], commands
    assert not differing & {"earlier.txt", "earlier.bin"}, commands
