"""Scenario: push and clone beside restic's backup and restore, on one MinIO. Both must be installed."""

import os
import shutil
import subprocess
from unittest import mock

from benchmarks import trees
from benchmarks.measure import TREEHOLD, Samples, append, versus
from benchmarks.object_store import REQUEST_LINE, client_environment, counting_proxy, running_minio
from treehold import Remote, Workspace

OTHER_NAMES = 1000


def _pushes_with_a_feed(bench, url, path):
    """Time pushes of one edit each, in a process that keeps the workspace open."""
    samples = Samples()
    with Workspace.open(bench.root, watch="always", index=False) as ws:
        ws.push(url)
        for _ in range(3 * bench.repeats):
            append(path)
            samples.call(ws.push)
    return samples


def _traffic_of_a_push(bench, url, path, port):
    """Return the most requests, and the most bytes with HTTP's own, that a push of one edit takes."""
    requests = size = 0
    with (
        counting_proxy(port) as (proxy_port, passed),
        mock.patch.dict(os.environ, client_environment(proxy_port), clear=True),
        Workspace.open(bench.root, watch="always", index=False) as ws,
    ):
        ws.push(url)
        for _ in range(bench.repeats):
            append(path)
            passed.clear()
            ws.push()
            requests = max(requests, len(REQUEST_LINE.findall(b"".join(passed))))
            size = max(size, sum(map(len, passed)))
    return {"edit_requests": requests, "edit_kb": round(size / 1e3, 1)}


def _check_clone(root, clone):
    """The clone must equal the tree, but for the paths that a checkpoint omits."""
    with Workspace.open(root) as ws:
        omitted = [root / item.path for item in ws.checkpoint().omitted]
    done = subprocess.run(["diff", "-rq", "--no-dereference", root, clone], capture_output=True, text=True)
    differences = set(done.stdout.splitlines()) - {f"Only in {path.parent}: {path.name}" for path in omitted}
    assert not (differences or done.stderr), (differences, done.stderr)


def _named(prefix, figures):
    return {f"{prefix}_{key}": value for key, value in figures.items() if key != "peer"}


def remote_beside_restic(bench):
    """The first push includes the first checkpoint. The clone is durable when it ends, and restic's restore is not."""
    if not (shutil.which("minio") and shutil.which("restic")):
        raise SystemExit("minio and restic are needed.")
    data = bench.scratch / "minio"
    copy = bench.scratch / "copy"
    push, backup, clone, restore, later_backup = (Samples() for _ in range(5))
    with running_minio(data) as port, mock.patch.dict(os.environ, client_environment(port), clear=True):

        def restic(samples, *arguments):
            places = [
                "-r",
                f"s3:http://127.0.0.1:{port}/bucket/restic-{run}",
                "--cache-dir",
                bench.scratch / "cache",
            ]
            samples.process(["restic", "-q", *places, *arguments], bench.root)

        for run in range(min(bench.repeats, 3)):
            url = f"s3://bucket/treehold-{run}"
            bench.forget()
            trees.warm(bench.root)
            bench.treehold("push", url, samples=push)
            restic(Samples(), "init")
            trees.warm(bench.root)
            restic(backup, "backup", ".")

            # Nothing is deleted between runs, because some disks are slow to reuse what was just freed.
            os.sync()
            clone.process([*TREEHOLD, "clone", url, copy / f"treehold-{run}"], bench.scratch)
            os.sync()
            restic(restore, "restore", "latest", "--target", copy / f"restic-{run}")
        _check_clone(bench.root, copy / f"treehold-{run}")
        size, peer_size = (
            trees.disk_usage(data / "bucket" / f"{name}-{run}") for name in ("treehold", "restic")
        )

        path = trees.source_files(bench.root)[0]
        trees.settle()
        for _ in range(min(bench.repeats, 5)):
            append(path)
            restic(later_backup, "backup", ".")
        alone = _pushes_with_a_feed(bench, url, path)
        traffic = _traffic_of_a_push(bench, url, path, port)
        remote = Remote(url)
        for number in range(OTHER_NAMES):
            remote.fork("main", f"other-{number}")
        trees.settle()
        among_others = _pushes_with_a_feed(bench, url, path)
    shutil.rmtree(data)
    shutil.rmtree(copy)
    return {
        **_named("first_push", versus(push, backup, "restic")),
        **_named("clone", versus(clone, restore, "restic")),
        "size_mb": round(size / 1e6, 1),
        "peer_size_mb": round(peer_size / 1e6, 1),
        "size_ratio": round(size / peer_size, 3),
        **_named("edit", versus(alone, later_backup, "restic")),
        **traffic,
        "edit_among_others_ms": among_others.figures()["median_ms"],
        "edit_among_others_ratio": round(among_others.median / alone.median, 3),
    }


SCENARIOS = [remote_beside_restic]
