"""Links and paths whose meaning depends on where the tree lies."""

import os

from treehold import Workspace

from support.processes import cli
from support.trees import Link, contents, make, reasons, sh, snapshot


def test_a_link_that_leaves_the_root_resolves_and_is_named(ws, root, tmp_path):
    make(tmp_path, {"lib/l": b"l", "unrelated/u": b"u"})
    make(
        root, {"vendor": Link("../lib"), "a": b"a", "d/back": Link("../../root/a"), "broken": Link("../none")}
    )
    tx = ws.begin()
    with tx.checkout() as directory:
        assert snapshot(directory) == snapshot(root)
        assert (directory / "vendor/l").read_bytes() == b"l"
        assert (directory / "d/back").resolve() == directory / "a"
        assert sorted(os.listdir(directory.parent)) == ["lib", "root"]
    assert reasons(tx.status().skipped) == {"vendor": "leaves_root"}
    assert not tx.commit()

    (root / "vendor").unlink()
    with ws.begin().checkout() as directory:
        assert os.listdir(directory.parent) == ["root"]
    assert contents(tmp_path / "lib") == {"l": b"l"}


def test_paths_in_manifests_resolve_however_far_up_they_go(tmp_path):
    root = tmp_path / "work/code/app"
    make(tmp_path, {"work/crates/util/x": b"x", "work/code/ui/y": b"y"})
    make(root, {"a": b"a"})
    with Workspace.open(root) as ws:
        with ws.transaction() as tx, tx.checkout() as directory:
            inode = (directory / "a").stat().st_ino
        make(
            root,
            {
                "Cargo.toml": b'util = { path = "../../crates/util" }\n',
                "web/package.json": b'{"dependencies": {"ui": "file:../../ui", "own": "file:../a"}}',
                "notes.md": b"see ../ui",
            },
        )
        tx = ws.begin()
        with tx.checkout() as directory:
            assert (directory / "../../crates/util/x").read_bytes() == b"x"
            assert (directory / "../ui/y").read_bytes() == b"y"
            assert (directory / "a").stat().st_ino == inode
        assert reasons(tx.status().skipped) == dict.fromkeys(
            ["Cargo.toml", "web/package.json"], "leaves_root"
        )


def test_what_cannot_be_made_to_work_is_named(ws, root, tmp_path):
    make(tmp_path, {"lib/l": b"l", "alias": Link("root")})
    files = {
        "a": b"",
        "abs": Link(f"{root}/a"),
        ".env": f"DB=sqlite:///{root}/a\n".encode(),
        "up": Link(".."),
    }
    make(root, files | {"again": Link("../alias/a"), "system": Link("/usr")})
    tx = ws.begin()
    with tx.checkout() as directory:
        tx.symlink("near", "../lib")
        (directory / "far").symlink_to(f"../../{tmp_path.name}/lib")
        assert (directory / "near/l").exists()
    assert reasons(tx.status().skipped) == {
        "abs": "points_into_parent",
        ".env": "points_into_parent",
        "near": "leaves_root",
        "far": "dangles",
        "up": "dangles",
        "again": "dangles",
    }


def test_what_points_into_the_checkout_or_lies_beside_it_is_named_on_the_way_out(ws, root):
    make(root, {"a": b"a"})
    tx = ws.begin()
    with tx.checkout() as directory:
        sh(
            directory,
            'ln -s "$PWD/a" abs; echo "$PWD" > paths; echo > ../out; ln -s ../out rel; ln -s a fine',
        )
    inward = dict.fromkeys(["abs", "paths"], "points_into_checkout")
    assert reasons(tx.fork().commit(dry_run=True).skipped) == inward
    assert reasons(tx.commit().skipped) == inward | {"rel": "points_into_checkout", "../out": "outside_root"}
    following = ws.begin()
    with following.checkout():
        assert reasons(following.status().skipped)["../out"] == "dropped"


def test_the_command_line_names_them(root, tmp_path):
    make(tmp_path, {"lib/l": b"l"})
    make(root, {"vendor": Link("../lib")})
    cli(root, "draft", "new", "t")
    assert b"not isolated: vendor" in cli(root, "draft", "path", "t").stderr
    assert cli(root, "run", "--draft", "t", "--", "sh", "-c", "cat vendor/l; pwd > here").stdout == b"l"
    assert b"points into a checkout" in cli(root, "draft", "commit", "t").stdout
