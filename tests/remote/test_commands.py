"""`push`, `pull`, `clone` and `remote` as a person uses them."""

import subprocess

from support.processes import cli, cli_json
from support.remotes import backend_of, files_of
from support.trees import commit_all, git, make, snapshot


def said(directory, *arguments, status=0):
    done = cli(directory, *arguments, status=status)
    return (done.stdout + done.stderr).decode()


def test_there_and_back(root, directory_url, tmp_path):
    url = directory_url
    make(root, {".gitignore": b".env\nbuild/\n", ".env": b"SECRET", "build/out": b"", "a": b"one\n"})
    output = said(root, "push", url)
    assert f"Pushed main to {url}" in output
    assert "because there is no key ($TREEHOLD_KEY): .env" in output
    assert "checkpoints leave them out: build" in output
    assert "is up to date" in said(root, "push")

    assert "Cloned main into copy: 2 files" in said(tmp_path, "clone", url, "copy")
    copy = tmp_path / "copy"
    cli(copy, "run", "--", "sh", "-c", "echo two >> a")
    assert cli_json(copy, "push")["changed"]
    assert "`treehold undo` takes that back" in said(root, "pull")
    assert (root / "a").read_text() == "one\ntwo\n"
    assert not cli_json(root, "pull")["changed"]

    assert "pull from main" in said(root, "log")
    cli(root, "undo")
    assert (root / "a").read_text() == "one\n"
    cli(root, "push")
    cli(copy, "checkpoint")
    assert "treehold push --name NEW" in said(copy, "pull", status=3)
    assert cli_json(copy, "push", "--name", "mine")["name"] == "mine"
    assert cli_json(tmp_path, "clone", url, "third", "--name", "mine", "--at", "s1^")["name"] == "mine"
    assert (tmp_path / "third/a").read_text() == "one\n"


def test_a_push_warns_of_a_secret_that_was_sent_before_its_rule(ws, root, url):
    make(root, {".env": b"SECRET"})
    ws.push(url)
    make(root, {".gitignore": b".env\n"})
    assert "an earlier push has sent them, unencrypted: .env" in said(root, "push")


def test_looking_after_a_remote(ws, directory_url, tmp_path):
    ws.write_text("a", "a")
    ws.push(directory_url)
    assert cli_json(tmp_path, "remote fork", "remote", "main", "other")["name"] == "other"
    assert [line.split()[0] for line in said(tmp_path, "remote", "list", "remote").splitlines()] == [
        "main",
        "other",
    ]
    assert cli_json(tmp_path, "remote delete", "remote", "other") == {"deleted": "other"}
    assert [each["name"] for each in cli_json(tmp_path, "remote list", "remote")["workspaces"]] == ["main"]
    assert cli_json(tmp_path, "remote gc", "remote", "--grace-hours", "0")["files"] == 1
    assert "The remote is sound: 1 workspace" in said(tmp_path, "remote", "verify", "remote")
    assert "not negative" in said(tmp_path, "remote", "gc", "remote", "--grace-hours", "nan", status=1)

    (pack,) = files_of(directory_url, ["packs"])
    backend_of(directory_url).delete(pack)
    assert cli_json(tmp_path, "remote verify", "remote", status=1)["damaged"] == ["main"]


def test_the_advice_attaches_a_repository(root, directory_url, tmp_path):
    make(root, {"a": b"committed\n", "b": b"committed\n"})
    commit_all(root)
    git(root, "switch", "-c", "it's;odd")
    make(root, {"a": b"edited\n"})
    cli(root, "push", directory_url)

    advice = [
        line for line in said(tmp_path, "clone", directory_url, "a copy").splitlines() if "  git " in line
    ]
    subprocess.run(["sh", "-ec", "\n".join(advice).replace("ORIGIN", str(root))], cwd=tmp_path, check=True)
    for command in (("status", "--short", "--branch"), ("rev-parse", "HEAD")):
        assert git(tmp_path / "a copy", *command) == git(root, *command)


def test_home_is_not_cloned_into_by_accident(ws, directory_url, tmp_path):
    ws.write_text("a", "a")
    ws.push(directory_url)
    assert "your home directory" in said(tmp_path, "clone", directory_url, "home", status=1)
    assert snapshot(tmp_path / "home") == {}
