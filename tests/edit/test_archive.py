import io
import tarfile

import pytest

from treehold import Archive, TreeholdError, Workspace

from support.trees import DIRECTORY, Link, contents, make, reasons, sh, snapshot

TREE = {
    "a": (b"1\r\n", 0o755),
    "d/empty": (DIRECTORY, 0o700),
    "link": Link("../out"),
    "big": bytes(5 << 20),
    "é " * 60: b"",
}


def test_a_subtree_at_a_revision_goes_through_a_tar_file_into_another_workspace(root, ws, tmp_path):
    make(root / "src", TREE)
    expected = snapshot(root / "src")
    make(root, {".gitignore": b".env\n", "src/.env": b"secret"})
    checkpoint = ws.checkpoint()
    ws.remove("src", recursive=True)
    archive = ws.archive("src", at=checkpoint)
    ws.close()
    assert reasons(archive.skipped) == {".env": "kept_aside"}
    archive.save(tmp_path / "src.tar")
    sh(tmp_path, "mkdir by-tar; tar -xpf src.tar -C by-tar; gzip src.tar")
    assert snapshot(tmp_path / "by-tar") == expected
    with Workspace.open(tmp_path / "other") as other:
        other.import_archive(Archive.load(tmp_path / "src.tar.gz"), "in/here")
        assert snapshot(tmp_path / "other/in/here") == expected
        assert (len(other.steps()), other.checkpoints()) == (1, [])
        other.undo()
    assert snapshot(tmp_path / "other") == {}


def test_an_import_overwrites_only_if_asked_and_never_through_a_link(root, ws):
    with Workspace() as source:
        source.write_text("d/a", "new")
        archive = source.archive()
    make(root, {"to/d": Link("../elsewhere"), "to/mine": b"m", "elsewhere/a": b"old"})
    with pytest.raises(FileExistsError):
        ws.import_archive(archive, "to")
    ws.import_archive(archive, "to", overwrite=True)
    assert contents(root) == {"to/d/a": b"new", "to/mine": b"m", "elsewhere/a": b"old"}


def tar_of(file, *members):
    with tarfile.open(file, "w") as tar:
        for name, kind, target in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname, info.size = kind, target, 600 * (kind == tarfile.REGTYPE)
            tar.addfile(info, io.BytesIO(bytes(600)))
    return file


@pytest.mark.parametrize(
    "members",
    [
        [("../x", tarfile.REGTYPE, "")],
        [("/x", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, ".."), ("link/x", tarfile.REGTYPE, "")],
        [("x", tarfile.LNKTYPE, "../outside")],
        [(".git/config", tarfile.REGTYPE, "")],
    ],
)
def test_entries_that_would_leave_the_target_are_refused(root, ws, tmp_path, members):
    with pytest.raises(TreeholdError) as caught:
        ws.import_archive(Archive.load(tar_of(tmp_path / "t.tar", *members)), "in")
    assert caught.value.code in ("invalid_path", "operation_not_permitted") and snapshot(root) == {}


def test_a_tar_file_that_is_cut_short_or_too_large_is_refused(tmp_path):
    file = tar_of(tmp_path / "t.tar", ("a", tarfile.REGTYPE, ""), ("b", tarfile.REGTYPE, ""))
    with pytest.raises(TreeholdError, match="over 1,000 bytes"):
        Archive.load(file, max_bytes=1000)
    whole = file.read_bytes()
    for size in (0, 100, 700, 1536, 1600):
        file.write_bytes(whole[:size])
        with pytest.raises(TreeholdError, match="not a sound tar"):
            Archive.load(file)
