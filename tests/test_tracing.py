"""The log and the spans. The spans are read from the in-memory exporter of OpenTelemetry's own SDK."""

import asyncio
import functools
import json
import logging
import os
import random
import subprocess
import sys
import threading

import pytest

from treehold import AsyncWorkspace, IncompleteScan, Notice, TreeholdError, Workspace, _tracing
from treehold._posix import locks

from support.processes import TREEHOLD
from support.spans import Spans
from support.trees import make
from support.watching import PATIENCE, FaultyFeedFileSystem, in_background, next_event

SECRET = "s3cr3t"


@pytest.fixture
def spans(monkeypatch):
    """The global provider can be set only once in a process, so only a test in another process sets it."""
    spans = Spans()
    monkeypatch.setattr(_tracing, "_tracer", lambda: spans.tracer)
    return spans


def python(code, directory):
    return subprocess.run(
        [sys.executable, "-c", code], cwd=directory, capture_output=True, text=True, check=True
    )


def test_a_span_says_who_did_what_where_and_how_many_bytes_it_took(root, ws, spans):
    make(root, {"old": b"x" * 5000})
    ws.acting(author="ann").write_bytes("old", b"y" * 700)
    attributes = spans.last("apply").attributes
    assert attributes["treehold.root"] == str(ws.root)
    assert attributes["treehold.author"] == "ann"
    assert attributes["treehold.bytes_read"] >= 5000
    assert attributes["treehold.bytes_written"] == 700
    assert 0 < attributes["treehold.bytes_stored"] < 700
    assert attributes["treehold.lock_wait_seconds"] == 0


def test_bytes_that_background_threads_store_count_for_the_operation(root, ws, spans, monkeypatch):
    monkeypatch.setattr("treehold._objects.buffer._BATCH_BYTES", 20_000)
    rng = random.Random(1)
    make(root, {str(n): rng.randbytes(10_000) for n in range(20)})
    ws.checkpoint()
    checkpoint = spans.last("checkpoint")
    assert 200_000 <= checkpoint.attributes["treehold.bytes_stored"] < 210_000
    assert spans.last("snapshot").parent.span_id == checkpoint.context.span_id


def test_the_wait_for_a_lock_is_measured(ws, spans, monkeypatch):
    is_waiting = threading.Event()
    wait_for_lock = locks._wait_for_lock

    def announce_and_wait(*arguments):
        is_waiting.set()
        wait_for_lock(*arguments)

    monkeypatch.setattr(locks, "_wait_for_lock", announce_and_wait)
    release = ws._context.store.locks.try_hold("turn")
    with in_background(functools.partial(ws.write_text, "a", "1"), stop=release):
        assert is_waiting.wait(PATIENCE)
    span = spans.last("apply")
    assert 0 < span.attributes["treehold.lock_wait_seconds"] < (span.end_time - span.start_time) / 1e9


def test_an_awaited_call_is_a_child_of_the_span_of_its_task(root, spans):
    async def main():
        async with AsyncWorkspace.open(root) as ws:
            tx = await ws.begin("feature")
            with spans.tracer.start_as_current_span("turn") as turn:
                await tx.write_text("a", "1")
            return turn

    turn = asyncio.run(main())
    assert spans.last("apply").parent.span_id == turn.context.span_id
    assert spans.last("apply").attributes["treehold.draft"] == "feature"


def test_no_content_reaches_a_span_or_the_log_even_through_an_error(root, ws, spans, caplog):
    caplog.set_level(logging.DEBUG, "treehold")
    ws.write_text("a", f"key = {SECRET}\n")
    ws.checkpoint(SECRET)
    ws.search(SECRET)
    ws.read_text("a")
    with pytest.raises(TreeholdError, match=SECRET) as raised:
        ws.replace("a", f"key = {SECRET}!", SECRET)
    ws.undo()

    failed = spans.last("apply")
    assert not failed.status.is_ok
    assert failed.attributes["error.type"] == raised.value.code
    assert f"apply failed ({raised.value.code})" in caplog.text
    assert SECRET not in caplog.text
    assert SECRET not in "".join(span.to_json() for span in spans.exporter.get_finished_spans())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_root_that_is_not_utf8_can_be_exported(root, spans):
    with Workspace.open(root / os.fsdecode(b"caf\xe9")) as ws:
        ws.checkpoint()
    assert spans.last("checkpoint").attributes["treehold.root"].encode().endswith(rb"caf\udce9")


def test_spans_go_to_the_global_provider_even_if_it_is_set_late(root):
    pytest.importorskip("opentelemetry.sdk.trace", reason="it comes with the dev extra")
    code = """
import treehold
ws = treehold.Workspace()
ws.checkpoint()
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
ws.checkpoint()
exporter = InMemorySpanExporter()
provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
ws.write_text("a", "1")
print(*(span.name for span in exporter.get_finished_spans()))
"""
    assert python(code, root).stdout == "treehold.apply\n"


def test_a_program_that_listens_to_nothing_imports_neither_library(root):
    code = """
import sys, treehold
with treehold.Workspace.open(".") as ws:
    ws.write_text("a", "1")
    ws.checkpoint()
print([name for name in ("logging", "opentelemetry") if name in sys.modules])
"""
    assert python(code, root).stdout == "[]\n"


def test_the_watcher_warns_of_what_no_caller_is_told(root, caplog):
    with Workspace(filesystem := FaultyFeedFileSystem(root), watch="always") as ws, ws.events() as events:
        filesystem.notify(".", Notice.LOST)
        next_event(events, IncompleteScan)
        root.rename(root.with_name("away"))
        next_event(events, IncompleteScan)
    warnings = [record.getMessage() for record in caplog.records if record.name == "treehold"]
    assert "notices were dropped" in warnings[0]
    assert "cannot record changes" in warnings[1]


def test_a_warning_is_not_printed_unless_logging_is_configured(root):
    assert python("import logging, treehold._tracing as t; t.warn('!')", root).stderr == ""


@pytest.mark.parametrize(
    "arguments", ["--verbose checkpoint", "checkpoint --verbose", "--verbose checkpoint --verbose"]
)
def test_verbose_prints_each_operation_once_to_stderr_and_escapes_it(tmp_path, arguments):
    root = tmp_path / "\x1b[31mred"
    make(root, {"a": b"12345"})
    command = [*TREEHOLD, "-C", root, *arguments.split(), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["id"] == "c1"
    assert done.stderr.count("treehold: debug: checkpoint took ") == 1
    assert "bytes_read=5" in done.stderr
    assert "\x1b" not in done.stderr
