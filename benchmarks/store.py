"""Scenarios: the size of the store and the speed of reading from it, beside restic, which must be installed."""

import random
import shutil

from benchmarks import trees
from benchmarks.measure import Samples, versus
from benchmarks.peers import restic
from treehold import Workspace

_SMALL_FILE_BYTES = 64 << 10


def _start_afresh(bench):
    bench.forget()
    shutil.rmtree(bench.scratch / "restic", ignore_errors=True)
    restic(bench, "init")


def _sizes(bench):
    return trees.disk_usage(bench.store), trees.disk_usage(bench.scratch / "restic")


def store_size(bench):
    """The first checkpoint, as whole processes."""
    ours, peer = Samples(), Samples()
    for _ in range(min(bench.repeats, 3)):
        _start_afresh(bench)
        trees.warm(bench.root)
        bench.treehold("checkpoint", samples=ours)
        trees.warm(bench.root)
        restic(bench, "backup", ".", samples=peer)
    size, peer_size = _sizes(bench)
    sizes = {"size_mb": round(size / 1e6, 1), "peer_size_mb": round(peer_size / 1e6, 1)}
    return versus(ours, peer, "restic backup") | sizes | {"size_ratio": round(size / peer_size, 3)}


def store_reads(bench):
    """Reading everything back, and reading small files at random, so that their blocks are seldom cached."""
    _start_afresh(bench)
    bench.treehold("checkpoint", "base")
    restic(bench, "backup", ".")
    ours, peer, search, one = Samples(), Samples(), Samples(), Samples()
    small = [path for path in trees.source_files(bench.root) if path.stat().st_size <= _SMALL_FILE_BYTES]
    with Workspace.open(bench.root, index=False) as ws:
        for _ in range(min(bench.repeats, 3)):
            bench.treehold("verify", samples=ours)
            restic(bench, "check", "--read-data", samples=peer)
            search.call(ws.search, "a phrase that is in no file", at="base")
        for path in random.Random(0).sample(small, min(len(small), 2000)):
            one.call(ws.read_bytes, str(path.relative_to(bench.root)), at="base")
    return (
        versus(ours, peer, "restic check --read-data")
        | {f"search_{key}": value for key, value in search.figures().items()}
        | {f"one_file_{key}": value for key, value in one.figures().items()}
    )


def store_growth(bench):
    """What a small change to a large file adds. The content is random, so none of it can be compressed."""
    changes = {
        "insert_into_100_mb": (100_000_000, lambda data: data[:1000] + b"!" + data[1000:]),
        "append_to_20_mb": (20_000_000, lambda data: data + b"one more line\n"),
    }
    path = bench.root / "large.dat"
    figures = {}
    _start_afresh(bench)
    for name, (size, change) in changes.items():
        data = random.Random(size).randbytes(size)
        sizes = []
        for content in (data, change(data)):
            path.write_bytes(content)
            bench.treehold("checkpoint")
            restic(bench, "backup", ".")
            sizes.append(_sizes(bench))
        ours, peer = (round((after - before) / 1e3) for before, after in zip(*sizes, strict=True))
        figures |= {f"{name}_kb": ours, f"peer_{name}_kb": peer}
    path.unlink()
    return figures


SCENARIOS = [store_size, store_reads, store_growth]
