"""Scenarios: edits."""

import os

from benchmarks import trees
from benchmarks.measure import Samples, versus
from treehold import Edit, Limits, Rule, Rules, Workspace


def bare_write(path, data):
    """The least that a durable edit takes."""
    with open(temporary := f"{path}.tmp", "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.rename(temporary, path)
    directory = os.open(path.parent, os.O_RDONLY)
    os.fsync(directory)
    os.close(directory)


def one_edit(bench):
    ours, bare = Samples(), Samples()
    path, other = trees.source_files(bench.root)[:2]
    data = other.read_bytes()
    with Workspace.open(bench.root) as ws:
        ws.append_text(path, "/* edit 0 */\n")
        ws.checkpoint()
        os.sync()
        for n in range(30 * bench.repeats):
            ours.call(ws.replace, path, f"/* edit {n} */", f"/* edit {n + 1} */")
            bare.call(bare_write, other, data)
    budget = {"budget_ms": round(3e3 * bare.median + 2, 3)}
    counts = bench.counted(lambda ws: ws.replace(path, "/* edit ", "/* edited "))
    return versus(ours, bare, "write, fsync, rename, fsync") | budget | counts


def rename_across_files(bench):
    """A name in 250, 500 and 1,000 files is replaced, and that is undone. Linear time shows as equal times per file."""
    figures, files = {}, trees.source_files(bench.root)
    with Workspace.open(bench.root) as ws:
        for count in (250, 500, 1000):
            chosen = files[:count]
            marked = ws.apply([Edit.append_text(path, "old_name();\n") for path in chosen])
            ws.checkpoint()
            directories = sorted({f"{path.parent.relative_to(bench.root)}/*.c" for path in chosen})
            applied, undone, bare = Samples(), Samples(), Samples()
            for _ in range(min(bench.repeats, 3)):
                assert len(
                    applied.call(ws.replace_across, "old_name", "new_name", include=directories)
                ) == len(chosen)
                assert len(undone.call(ws.undo)) == len(chosen)
                bare.call(lambda chosen=chosen: [bare_write(path, path.read_bytes()) for path in chosen])
            ws.undo(marked.step)
            for name, samples in (("apply", applied), ("undo", undone), ("bare", bare)):
                figures[f"{name}_ms_per_file_at_{count}"] = round(samples.median * 1e3 / len(chosen), 3)
    return versus(applied, bare, "write, fsync, rename, fsync for each") | figures


def edit_under_rules(bench):
    """The same edit through two handles, turn and turn about."""
    name = str(trees.source_files(bench.root)[0].relative_to(bench.root))
    rules = [Rule("deny", "write", f"**/secret{n}/*.key" if n % 2 else f"private/{n}") for n in range(49)]
    limits, ours, plain = Limits(1 << 50, 1 << 40, 1 << 30), Samples(), Samples()
    with (
        Workspace.open(bench.root) as free,
        Workspace.open(
            bench.root, authorizer=Rules([*rules, Rule("allow", "write")]), limits=limits
        ) as bound,
    ):
        bound.append_text(name, "/* 0 */\n")
        for turn in range(0, 30 * bench.repeats, 30):
            for ws, samples, first in ((free, plain, turn), (bound, ours, turn + 15)):
                for number in range(first, first + 15):
                    samples.call(ws.replace, name, f"/* {number} */", f"/* {number + 1} */")
        free.replace(name, f"/* {30 * bench.repeats} */\n", "")
    return versus(ours, plain, "the same edit with no rule or quota")


SCENARIOS = [edit_under_rules, one_edit, rename_across_files]
