"""Coverage and merge attributes, compared with git over random trees, roots and configurations."""

import os
import random

import pytest

from treehold import Workspace

from support.trees import DIRECTORY, commit_all, git, make

SEEDS = range(int(os.environ.get("SEEDS", "30")))
DIRECTORIES = ["a", "B", "src", "Out", "é"]
FILES = ["x", "X.o", "y.O", "z.c", "Env", "w é"]
NAMES = [*DIRECTORIES, *FILES, "A", "b", "out", "*", "*.o", "*.C", "?", "[A-B]", "[ab]", "[B]", "\\B", "**"]
NAMES += ["[[:upper:]]*", "[!a-z]*", "[X-a]*", "e*"]
BINARY = b"\0"
"""Content that is never kept aside, so that a file is in a checkpoint only if it is covered."""


def random_paths(rng):
    return {"/".join([*rng.choices(DIRECTORIES, k=rng.randrange(4)), rng.choice(FILES)]) for _ in range(70)}


def random_pattern(rng):
    names = rng.choices(NAMES, k=rng.choice([1, 1, 1, 2, 3]))
    return rng.choice(["", "", "/"]) + "/".join(names) + rng.choice(["", "", "", "/"])


def random_ignore_file(rng):
    return "".join(rng.choice(["", "", "!"]) + random_pattern(rng) + "\n" for _ in range(3)).encode()


def make_repository(rng, tmp_path):
    """Make an ordinary repository, a linked worktree or one with a `.git` file, and return its top."""
    top = tmp_path / "top"
    kind = rng.choice(["ordinary", "ordinary", "linked", "separate"])
    if kind == "linked":
        (tmp_path / "main").mkdir()
        commit_all(tmp_path / "main")
        git(tmp_path / "main", "worktree", "add", top)
    else:
        git(tmp_path, "init", *(["--separate-git-dir", "elsewhere"] if kind == "separate" else []), top)
    return top


def configure(rng, top, monkeypatch, settings):
    """Put each setting in one of the places that git reads."""
    home = top.parent / "home"
    git(top, "config", "--global", "includeIf.gitdir:/.path", "included")
    in_environment = 0
    for key, value in settings.items():
        place = rng.choice([["--local"], ["--global"], ["--file", home / "included"], None])
        if place is None:
            monkeypatch.setenv(f"GIT_CONFIG_KEY_{in_environment}", key)
            monkeypatch.setenv(f"GIT_CONFIG_VALUE_{in_environment}", value)
            in_environment += 1
            monkeypatch.setenv("GIT_CONFIG_COUNT", str(in_environment))
        else:
            git(top, "config", *place, key, value)


def git_path(top, name):
    return top / os.fsdecode(git(top, "rev-parse", "--git-path", name)).strip()


def listed_by_git(directory, *flags):
    return set(os.fsdecode(git(directory, "ls-files", "-z", *flags)).split("\0")[:-1])


def is_ignored_by_git(top, path):
    return git(top, "check-ignore", "--no-index", "-q", path, check=False).returncode == 0


def expected_coverage(top, root):
    """Return what git lists in a root, unless the rules above it would leave it empty."""
    if root != top:
        prefix = str(root.relative_to(top))
        own_rules = root / ".gitignore"
        hidden_rules = top.parent / "hidden"
        own_rules.rename(hidden_rules)
        ignores_any_name = is_ignored_by_git(top, f"{prefix}/\x01")
        hidden_rules.rename(own_rules)
        tracked = listed_by_git(root, "--cached")
        if is_ignored_by_git(top, prefix) or (ignores_any_name and not tracked):
            # Only the root's own ignore files are left. They follow the repository's case rule if it tracks something.
            plain = ["--git-dir", top.parent / "plain", "--work-tree", root]
            git(top.parent, "init", "--bare", "plain")
            ignore_case = git(top, "config", "--default", "false", "core.ignoreCase").decode().strip()
            plain += ["-c", f"core.ignoreCase={ignore_case if tracked else 'false'}"]
            others = git(root, *plain, "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore")
            return tracked | set(os.fsdecode(others).split("\0")[:-1])
    return listed_by_git(root, "--cached", "--others", "--exclude-standard")


@pytest.mark.parametrize("seed", SEEDS)
def test_coverage_is_what_git_lists(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    top = make_repository(rng, tmp_path)
    paths = sorted(random_paths(rng))
    make(top, dict.fromkeys(paths, BINARY))
    directories = sorted({os.path.dirname(path) for path in paths})
    git(top, "add", "--", *rng.sample(paths, rng.choice([1, 12])))
    root = top / rng.choice([path for path in directories if path.count("/") < 2] + [""] * 3)
    # A sandbox's empty `.git` is no repository.
    make(top, {os.path.join(rng.choice(directories[1:]), ".git"): DIRECTORY})

    excludes_file = rng.choice([None, "~/ignored", str(tmp_path / "home/ignored"), "../home/ignored", ""])
    settings = {"core.ignoreCase": rng.choice(["true", "false"])}
    if excludes_file is not None:
        settings["core.excludesFile"] = excludes_file
    configure(rng, top, monkeypatch, settings)
    ignore_files = [
        tmp_path / "home/ignored",
        tmp_path / "home/.config/git/ignore",
        git_path(top, "info/exclude"),
    ]
    holders = {top, root, *(top / path for path in rng.sample(directories, 4))}
    holders |= {path for path in root.parents if path.is_relative_to(top)}
    ignore_files += [directory / ".gitignore" for directory in sorted(holders)]

    with Workspace.open(root, watch=rng.choice(["always", "never"])) as ws:
        # The second round has the stat cache, or the watcher, to get past.
        for changed in (ignore_files, rng.sample(ignore_files, 2)):
            for file in changed:
                make(file.parent, {file.name: random_ignore_file(rng)})
            expected = {path for path in expected_coverage(top, root) if not path.endswith(".gitignore")}
            for revision in (None, ws.checkpoint()):
                found = ws.glob("**/*", kind="file", at=revision)
                assert {path for path in found if not path.endswith(".gitignore")} == expected


def random_attributes(rng, paths):
    """Return an attributes file. Half of its patterns are made from `paths`, since few random ones match."""
    assignments = [
        "-merge",
        "merge",
        "!merge",
        "merge=binary",
        "merge=text",
        "binary",
        "-binary",
        "lock",
        "text",
    ]
    lines = [f"[attr]lock {rng.choice(assignments)}"] * rng.randrange(2)
    for _ in range(4):
        pattern = rng.choice(["", "", "", "!"]) + random_pattern(rng)
        if paths and rng.random() < 0.5:
            pattern = "/".join(rng.choice([name, name, "*", "**"]) for name in rng.choice(paths).split("/"))
        if " " in pattern or rng.random() < 0.2:
            pattern = '"' + pattern.replace("\\", "\\\\").replace("é", "\\303\\251") + '"'
        lines.append(" ".join([pattern, *rng.choices([*assignments, "b@d"], k=rng.choice([1, 1, 2]))]))
    return "\n".join(lines).encode()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_draft_conflicts_in_the_files_that_git_would_not_merge(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    top = make_repository(rng, tmp_path)
    prefix = rng.choice(["", "a/", "B/src/"])
    root = top / prefix
    paths = sorted(random_paths(rng))[::3]
    make(root, dict.fromkeys(paths, b"1\n2\n3\n4\n5\n"))
    settings = {"core.ignoreCase": rng.choice(["true", "false"])}
    if rng.random() < 0.5:
        settings["core.attributesFile"] = "~/attributes"
    configure(rng, top, monkeypatch, settings)
    files = [
        tmp_path / "home/attributes",
        tmp_path / "home/.config/git/attributes",
        git_path(top, "info/attributes"),
    ]
    files += [directory / ".gitattributes" for directory in (top, top / "B", root, root / "a", root / "Out")]
    for file in files:
        start = file.parent if file.name == ".gitattributes" else top
        beneath = [str((root / path).relative_to(start)) for path in paths if start in (root / path).parents]
        make(file.parent, {file.name: random_attributes(rng, beneath)})
    fields = os.fsdecode(git(root, "check-attr", "-z", "merge", "--", *paths)).split("\0")
    expected = {
        path for path, state in zip(fields[::3], fields[2::3], strict=False) if state in ("unset", "binary")
    }

    with Workspace.open(root) as ws:
        draft = ws.begin()
        for path in paths:
            draft.replace(path, "1", "one")
        make(root, dict.fromkeys(paths, b"1\n2\n3\n4\nfive\n"))
        draft.rebase()
        assert {each.path for each in draft.status() if each.state == "conflict"} == expected
