"""Scenarios: search, beside ripgrep. The patterns are meant for the Linux tree."""

import os
import shutil
import statistics
import subprocess

from benchmarks.measure import TREEHOLD, Samples, versus
from treehold import Workspace, store_for

TYPED = [
    ("tcp_v4_connect", ""),
    ("ext4_mark_inode_dirty", ""),
    ("struct sched_domain_shared", ""),
    ("CONFIG_PREEMPT_RT", ""),
    ("copy_from_user", ""),
    ("kmalloc", ""),
    ("mutex_lock", ""),
    ("EXPORT_SYMBOL_GPL", ""),
    ("TODO", ""),
    ("watchdog timeout", "i"),
    ("use after free", "i"),
    (r"static int \w+_probe\(", "E"),
    (r"spin_lock_irq(save)?\(&\w+->lock", "E"),
    ("ERR_CAST|PTR_ERR_OR_ZERO|IS_ERR_VALUE", "E"),
    (r"^#include <linux/(kvm|vfio)\w*\.h>", "E"),
    ("dead ?lock|live ?lock", "Ei"),
]
OTHERS = [
    ("\u00f6", ""),
    ("J\u00d6RG", "i"),
    ("zq", ""),
    (r"\bgoto\s+out_free\w*;$", "E"),
    (r"0x[0-9a-f]{16}ULL", "E"),
    (r"colou?r_(space|range)", "E"),
    (r"[Ff]ixme", "E"),
    ("->ops->", ""),
]


def _ours(ws, pattern, flags):
    return ws.search(pattern, regex="E" in flags, ignore_case="i" in flags, limit=None)


def _ripgrep(pattern, flags):
    options = ["-F"] * ("E" not in flags) + ["-i"] * ("i" in flags)
    return [
        "rg",
        "--no-config",
        "--hidden",
        "--no-require-git",
        "-n",
        "--column",
        *options,
        "-e",
        pattern,
        ".",
    ]


def _time_peer(bench, samples, command):
    samples.call(subprocess.run, command, cwd=bench.root, capture_output=True, check=False)


def _places(command, root):
    output = subprocess.run(command, cwd=root, capture_output=True, check=False).stdout
    fields = (line.split(b":", 2) for line in output.split(b"\n") if line)
    return {(os.fsdecode(path).removeprefix("./"), int(number)) for path, number, _ in fields}


def search_agreement(bench):
    """The matching lines, with and without the index, against ripgrep's and git's."""
    differing = {}
    with Workspace.open(bench.root, index=False) as ws:
        shutil.rmtree(bench.store / "index", ignore_errors=True)
        scanned = {each: list(_ours(ws, *each)) for each in TYPED + OTHERS}
        ws.build_index()
        for (pattern, flags), matches in scanned.items():
            options = ("-P" if "E" in flags else "-F") + " -i" * ("i" in flags)
            git = [
                "env",
                "LC_ALL=C.UTF-8",
                *f"git grep --no-index --exclude-standard -In {options} -e".split(),
                pattern,
            ]
            ours = {(each.path, each.line_number) for each in matches}
            for peer, command in (("rg", _ripgrep(pattern, flags)), ("git", git)):
                if odd := ours ^ _places(command, bench.root):
                    differing[f"{peer} {pattern}"] = sorted(odd)[:5]
            if list(_ours(ws, pattern, flags)) != matches:
                differing[f"index {pattern}"] = True
    return {"patterns": len(scanned), "differing": differing}


def search_unindexed(bench):
    ours, peer = Samples(), Samples()
    shutil.rmtree(bench.store / "index", ignore_errors=True)
    with Workspace.open(bench.root) as ws:
        for _ in range(bench.repeats):
            ours.call(_ours, ws, *TYPED[0])
            _time_peer(bench, peer, _ripgrep(*TYPED[0]))
    return versus(ours, peer, "rg")


def search_unindexed_process(bench):
    """The same as a whole process."""
    ours, peer = Samples(), Samples()
    shutil.rmtree(bench.store / "index", ignore_errors=True)
    pattern, flags = TYPED[0]
    for _ in range(bench.repeats):
        ours.call(
            subprocess.run, [*TREEHOLD, "grep", pattern], cwd=bench.root, capture_output=True, check=False
        )
        _time_peer(bench, peer, _ripgrep(pattern, flags))
    return versus(ours, peer, "rg")


def search_index_build(bench):
    ours, git = Samples(), Samples()
    bench.forget()
    bench.git_checkpoint(git)
    bench.treehold("checkpoint")
    bench.treehold("index", samples=ours)
    size = sum(each.stat().st_size for each in (bench.store / "index").iterdir())
    tree = sum(each.lstat().st_size for each in bench.root.rglob("*") if each.is_file())
    return versus(ours, git, "shadow git") | {
        "index_mb": round(size / 1e6),
        "share_of_tree": round(size / tree, 3),
    }


def search_indexed(bench):
    figures, ratios = {}, []
    with Workspace.open(bench.root, watch="always", index=False) as ws:
        ws.build_index()
        for pattern, flags in TYPED:
            ours, peer = Samples(), Samples()
            for _ in range(min(bench.repeats, 5)):
                count = len(ours.call(_ours, ws, pattern, flags))
                _time_peer(bench, peer, _ripgrep(pattern, flags))
            ratios.append(ours.median / peer.median)
            figures[pattern] = f"{count} matches, {ours.median * 1e3:.0f} ms against {peer.median * 1e3:.0f}"
    return figures | {
        "geometric_mean_ratio": round(statistics.geometric_mean(ratios), 4),
        "worst_ratio": round(max(ratios), 3),
    }


def search_glob(bench):
    ours, peer = Samples(), Samples()
    with Workspace.open(bench.root, watch="always", index=False) as ws:
        ws.checkpoint()
        for _ in range(bench.repeats):
            ours.call(ws.glob, "**/*.rs")
            _time_peer(bench, peer, ["rg", "--no-config", "--files", "-g", "*.rs"])
    return versus(ours, peer, "rg --files")


def search_memory(bench):
    """Peak memory of `grep` on a 30 MB file with 10 million matches, in one line and in as many lines."""
    directory = bench.scratch / "dense"
    directory.mkdir()
    figures = {}
    for shape, text in (("one line", b"ab "), ("many lines", b"ab\n")):
        (directory / "dense.txt").write_bytes(text * 10_000_000)
        for options in ("-c ab", "--limit 1 ab", "-c -E a[b-z]", "--limit 1 -E a[b-z]"):
            samples = Samples()
            samples.process([*TREEHOLD, "-C", directory, "grep", *options.split()], directory)
            figures[f"{shape}, {options}"] = f"{samples.peak_bytes / 1e6:.0f} MB"
    shutil.rmtree(store_for(directory), ignore_errors=True)
    shutil.rmtree(directory)
    return figures


SCENARIOS = [
    search_agreement,
    search_unindexed,
    search_unindexed_process,
    search_index_build,
    search_indexed,
    search_glob,
    search_memory,
]
