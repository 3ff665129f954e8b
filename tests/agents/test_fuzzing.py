"""No payload, transcript or request keeps a turn from being recorded, or ends the watcher."""

import contextlib
import json
import random
from pathlib import Path

from treehold import store_for
from treehold._agents import events
from treehold._agents.adapters import NAMES, adapter_for
from treehold._agents.client import PROTOCOL, SOCKET_NAME
from treehold._agents.events import Event
from treehold._agents.router import Router
from treehold._agents.transcript import TranscriptReader
from treehold._posix.sockets import connect

from support.agents import Agent, steps, watcher_of
from support.mutations import mutated_json, mutations, seeds
from support.trees import contents

pytestmark = seeds

RECORDINGS = sorted(Path(__file__).with_name("recorded").glob("*.jsonl"))
TRANSCRIPT_ENTRIES = [
    {"type": "user", "message": {"content": [{"tool_use_id": "call", "is_error": True}]}},
    {"payload": {"type": "item_completed", "item": {"id": "call", "status": "completed"}}},
    {"payload": {"type": "function_call_output", "call_id": "call", "output": "done"}},
]


def test_payloads(root, ws, seed):
    """The events go straight to the state machine, so that a changed `cwd` starts no watcher elsewhere."""
    rng = random.Random(seed)
    written = {}
    with contextlib.closing(Router(ws, str(root))) as router:
        for recording in rng.sample(RECORDINGS, 6):
            adapter = adapter_for(recording.stem.partition("-")[0])
            for line in recording.read_text().replace("@ROOT@", str(root)).splitlines():
                payload = json.loads(line)
                for _ in range(rng.randrange(5)):
                    payload = {"hook_event_name": payload["hook_event_name"]} | payload
                    key = rng.choice(sorted(payload.keys() - {"hook_event_name"}))
                    payload[key] = mutated_json(rng, payload[key])
                for name in NAMES:
                    adapter_for(name).translate(payload)
                event = adapter.translate(payload)
                if event is None:
                    continue
                event.cwd = str(root)
                assert router.handle(event).problem == ""
                router.end_unreported_calls()
                if event.kind == events.BEFORE_TOOL:
                    name = f"file{len(written)}"
                    written[name] = name.encode()
                    (root / name).write_text(name)
    assert written
    assert contents(root) == written
    assert all(ws.read_bytes(name, at=ws.checkpoint().id) == data for name, data in written.items())
    assert ws.steps()
    assert ws.verify().ok


def test_transcripts(tmp_path, seed):
    rng = random.Random(seed)
    path = tmp_path / "transcript"
    path.touch()
    readers = [TranscriptReader(Event(agent=name, call_id="call", transcript=str(path))) for name in NAMES]
    lines = [json.dumps(mutated_json(rng, rng.choice(TRANSCRIPT_ENTRIES))).encode() for _ in range(150)]
    lines += mutations(seed, [json.dumps(entry).encode() for entry in TRANSCRIPT_ENTRIES])
    lines.append(b"[" * 100_000 + b'"call"')
    outcomes = set()
    with open(path, "ab", buffering=0) as file:
        for line in lines:
            file.write(line + b"\n")
            outcomes.update(reader.outcome() for reader in readers)
    assert {None, events.RAN, events.ENDED} <= outcomes


def test_requests_to_the_watcher(root, seed):
    rng = random.Random(seed)
    agent = Agent(root, "claude")
    agent.prompt("before")
    watcher = watcher_of(root)
    fields = {"agent": "claude", "agent_pid": 0, "conversation": "other", "cwd": str(root), "call_id": "1"}
    fields |= {"prompt": "hello", "tool_input": {"command": "true"}, "task_pid": 0, "transcript": ""}
    kinds = [events.PROMPT, events.BEFORE_TOOL, events.AFTER_TOOL, events.STOP, events.END]
    whole = [{"protocol": PROTOCOL, "fields": fields | {"kind": kind}} for kind in kinds]
    lines = [json.dumps(mutated_json(rng, rng.choice(whole))).encode() for _ in range(60)]
    wrong_type = fields | {"kind": events.BEFORE_TOOL, "conversation": 1}
    lines.append(json.dumps({"protocol": PROTOCOL, "fields": wrong_type}).encode())
    lines += mutations(seed, [json.dumps(request).encode() for request in whole], 40)
    for line in [*lines, b"[" * 100_000]:
        with connect(str(store_for(root) / SOCKET_NAME), timeout=60) as connection:
            connection.send_line(line)
            with contextlib.suppress(ConnectionResetError):
                connection.receive_unterminated()

    agent.turn("after", "echo new > new")
    assert watcher_of(root) == watcher
    assert ("claude:one", "after", ["new"]) in steps(root)
