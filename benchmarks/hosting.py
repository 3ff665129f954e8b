"""What many watched workspaces cost in one process. It reads `/proc`, so it runs only on Linux.

python -m benchmarks.hosting --workspaces 200 --files 1000
"""

import argparse
import contextlib
import os
import resource
import tempfile
import threading
import time
from pathlib import Path

from benchmarks import trees
from benchmarks.measure import Samples, append
from treehold import ChangeEvent, Workspace

IDLE_SECONDS = 10
LATENCY_SAMPLES = 20


def thread_count():
    """Count as the kernel does, to include the threads that Python did not start."""
    return len(os.listdir("/proc/self/task"))


def descriptor_count():
    return len(os.listdir("/proc/self/fd"))


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


@contextlib.contextmanager
def sampling_threads():
    """Give a block a list that gains the number of threads, without the sampler's own, every 10 ms."""
    counts = []
    done = threading.Event()

    def sample():
        while not done.wait(0.01):
            counts.append(thread_count() - 1)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield counts
    finally:
        done.set()
        sampler.join()


def wait_for_change(events):
    while not isinstance(event := events.get(timeout=120), ChangeEvent):
        assert event is not None, "a change was not reported"


def event_latency(path, events):
    """Time how long another program's write takes to become an event."""
    samples = Samples()
    for _ in range(LATENCY_SAMPLES):
        append(path)
        samples.call(wait_for_change, events)
    return samples


def host(roots):
    files = [trees.source_files(root)[0] for root in roots]
    with Workspace.open(roots[0], watch="always", store=roots[0].with_name("alone")) as ws:
        alone = event_latency(files[0], ws.events(debounce=0))

    descriptors_before = descriptor_count()
    megabytes_before = resident_megabytes()
    with contextlib.ExitStack() as stack:
        with sampling_threads() as thread_counts:
            workspaces = [stack.enter_context(Workspace.open(root, watch="always")) for root in roots]
            streams = [ws.events(debounce=0) for ws in workspaces]
            for path in files:
                append(path)
            for events in streams:
                wait_for_change(events)
            for ws in workspaces:
                ws.write_text("notes.txt", "one\n")
                ws.checkpoint()
        time.sleep(IDLE_SECONDS)
        cpu_before = time.process_time()
        time.sleep(IDLE_SECONDS)
        figures = {
            "idle_percent_of_a_core": round((time.process_time() - cpu_before) / IDLE_SECONDS * 100, 1),
            "threads_at_most": max(thread_counts),
            "threads_at_rest": thread_count(),
            "descriptors_each": round((descriptor_count() - descriptors_before) / len(roots), 1),
            "megabytes_each": round((resident_megabytes() - megabytes_before) / len(roots), 1),
        }
        streams[0].drain()
        among_many = event_latency(files[0], streams[0])
    return figures | {
        "event_median_ms": among_many.figures()["median_ms"],
        "event_ratio_to_alone": round(among_many.median / alone.median, 2),
        "threads_left": thread_count() - 1,
        "descriptors_left": descriptor_count() - descriptors_before,
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hosting", description=__doc__.splitlines()[0])
    parser.add_argument("--workspaces", type=int, default=200)
    parser.add_argument("--files", type=int, default=1000, help="the size of each generated tree")
    parser.add_argument("--tree", type=Path, help="use copies of this tree instead")
    parser.add_argument("--scratch", type=Path, help="where to put the trees and the stores")
    arguments = parser.parse_args()

    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as directory:
        scratch = Path(directory).resolve()
        os.environ["TREEHOLD_HOME"] = str(scratch / "data")
        roots = [scratch / f"tree{number}" for number in range(arguments.workspaces)]
        if arguments.tree:
            trees.copy(arguments.tree, roots[0])
        else:
            trees.generate(roots[0], arguments.files)
        for root in roots[1:]:
            trees.copy(roots[0], root)
        trees.settle()
        for name, value in host(roots).items():
            print(f"{name:30} {value}")


if __name__ == "__main__":
    main()
