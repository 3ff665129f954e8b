"""The snapshot store, under the SDK's own local sandbox."""

import asyncio
import io
import random
import tarfile

import pytest

from treehold import Remote, Workspace

pytest.importorskip("agents")

from agents.sandbox.errors import SnapshotNotRestorableError, SnapshotPersistError, SnapshotRestoreError
from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient
from agents.sandbox.snapshot import SnapshotBase

from treehold.integrations.openai_agents import TreeholdSnapshot, TreeholdSnapshotSpec


@pytest.fixture(autouse=True)
def _no_key(monkeypatch):
    monkeypatch.delenv("TREEHOLD_KEY", raising=False)


def test_a_sandbox_is_resumed_from_its_saved_state_in_any_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def main():
        client = UnixLocalSandboxClient()
        session = await client.create(snapshot=TreeholdSnapshotSpec(url="remote"))
        async with session:
            await session.exec("mkdir .git; echo kept > .git/HEAD; echo hello > a.txt")
        saved = client.serialize_session_state(session.state)
        await client.delete(session)

        monkeypatch.chdir(tmp_path / "home")
        resumed = await client.resume(client.deserialize_session_state(saved))
        try:
            async with resumed:
                return (await resumed.exec("cat a.txt .git/HEAD")).stdout
        finally:
            await client.delete(resumed)

    assert asyncio.run(main()) == b"hello\nkept\n"
    assert len(Remote(tmp_path / "remote").list()) == 1


@pytest.mark.parametrize("id", ["plain-id", "../Odd id"])
def test_a_later_snapshot_stores_only_what_differs(tmp_path, id):
    first = random.Random(0).randbytes(3_000_000)
    second = first[:1_000_000] + b"inserted" + first[1_000_000:]

    async def main():
        snapshot = TreeholdSnapshot(id=id, url=str(tmp_path / "remote"))
        assert not await snapshot.restorable()
        with pytest.raises(SnapshotNotRestorableError):
            await snapshot.restore()
        await snapshot.persist(io.BytesIO(first))
        await snapshot.persist(io.BytesIO(second))
        parsed = SnapshotBase.parse(snapshot.model_dump())
        assert await parsed.restorable()
        with await parsed.restore() as archive:
            return archive.read()

    assert asyncio.run(main()) == second
    assert sum(path.stat().st_size for path in (tmp_path / "remote/packs").iterdir()) < 3_200_000


def test_new_times_and_another_order_do_not_store_the_files_again(tmp_path):
    def tar_of(numbers, time):
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
            for number in numbers:
                member = tarfile.TarInfo(f"file{number}")
                member.size = 5000
                member.mtime = time
                archive.addfile(member, io.BytesIO(random.Random(number).randbytes(member.size)))
        return file.getvalue()

    async def main():
        snapshot = TreeholdSnapshot(id="a", url=str(tmp_path / "remote"))
        await snapshot.persist(io.BytesIO(tar_of(range(200), 1)))
        await snapshot.persist(io.BytesIO(second))
        with await snapshot.restore() as archive:
            return archive.read()

    second = tar_of(reversed(range(200)), 2)
    assert asyncio.run(main()) == second
    assert sum(path.stat().st_size for path in (tmp_path / "remote/packs").iterdir()) < 1_050_000


@pytest.mark.parametrize("harm", ["link", "extents"])
def test_a_workspace_that_is_no_snapshot_is_not_restored(root, tmp_path, harm):
    snapshot = TreeholdSnapshot(id="a", url=str(tmp_path / "remote"))
    (tmp_path / "private").write_text("private")
    with Workspace.open(root) as ws:
        ws.write_bytes("contents", b"")
        ws.write_bytes("extents", b"\x7f" * 16 if harm == "extents" else b"")
        if harm == "link":
            (root / "rest").symlink_to(tmp_path / "private")
        else:
            ws.write_bytes("rest", b"")
        ws.push(snapshot.url, name=snapshot.name)
    with pytest.raises(SnapshotRestoreError):
        asyncio.run(snapshot.restore())


def test_a_failure_is_the_sdks_own_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SnapshotPersistError):
        asyncio.run(TreeholdSnapshot(id="a", url=str(tmp_path / "file")).persist(io.BytesIO(b"")))
