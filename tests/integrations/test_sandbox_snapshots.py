"""The snapshot store, under the SDK's own local sandbox."""

import asyncio
import io
import random

import pytest

from treehold import Remote

pytest.importorskip("agents")

from agents.sandbox.errors import SnapshotNotRestorableError, SnapshotPersistError
from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient
from agents.sandbox.snapshot import SnapshotBase

from treehold.integrations.openai_agents import TreeholdSnapshot, TreeholdSnapshotSpec


@pytest.fixture(autouse=True)
def _no_key(monkeypatch):
    monkeypatch.delenv("TREEHOLD_KEY", raising=False)


def test_a_sandbox_is_resumed_from_its_saved_state(tmp_path):
    async def main():
        client = UnixLocalSandboxClient()
        session = await client.create(snapshot=TreeholdSnapshotSpec(url=str(tmp_path / "remote")))
        async with session:
            await session.exec("mkdir .git; echo kept > .git/HEAD; echo hello > a.txt")
        saved = client.serialize_session_state(session.state)
        await client.delete(session)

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


def test_a_failure_is_the_sdks_own_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SnapshotPersistError):
        asyncio.run(TreeholdSnapshot(id="a", url=str(tmp_path / "file")).persist(io.BytesIO(b"")))
