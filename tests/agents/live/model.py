"""A scripted model, which speaks the streaming protocols of Anthropic, OpenAI and Gemini on loopback.

A test writes plans with `Model`. The server is this file, run as a program inside the sandbox. A plan gives the tool
calls that answer a prompt. For each request, the server takes the newest plan whose prompt is in the conversation,
counts the calls that have been made since that prompt, and sends the next ones. After the last it sends `LAST_WORDS`.
"""

import json
import sys
import threading
import uuid
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8099
"""Each sandbox has a network of its own, so the port is always free."""
URL = f"http://127.0.0.1:{PORT}"
LAST_WORDS = "The script has ended."


@dataclass(frozen=True)
class Call:
    """A tool call. `arguments` is text for a free-form tool, and `namespace` is for tools that Codex groups."""

    tool: str
    arguments: dict | str
    namespace: str | None = None


class Model:
    """The plans and the log of requests, which the test and the server share through a directory."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self._plans = self.directory / "plans.jsonl"
        self._requests = self.directory / "requests.jsonl"

    def plan(self, prompt, calls):
        """Answer a prompt with these calls, one after another. The calls in an inner list are made at once."""
        replies = [reply if isinstance(reply, list) else [reply] for reply in calls]
        plain_replies = [[asdict(call) for call in reply] for reply in replies]
        _append_line(self._plans, {"prompt": prompt, "replies": plain_replies})

    def requests(self):
        """Return the body of each request so far."""
        return _read_lines(self._requests)

    def was_told(self, text, since=0):
        """Return whether any request holds the text, leaving out the first `since` requests."""
        escaped = json.dumps(text)[1:-1]
        return any(escaped in json.dumps(request) for request in self.requests()[since:])

    def log(self, request):
        _append_line(self._requests, request)

    def next_calls(self, messages):
        """Return the calls that continue a conversation, or none if its plan has ended."""
        for plan in reversed(_read_lines(self._plans)):
            positions = [index for index, message in enumerate(messages) if plan["prompt"] in message.prompt]
            if not positions:
                continue
            calls_made = sum(message.call_count for message in messages[positions[-1] :])
            for reply in plan["replies"]:
                if calls_made <= 0:
                    return [Call(**call) for call in reply]
                calls_made -= len(reply)
            break
        return []


def _append_line(path, value):
    with path.open("ab", buffering=0) as file:
        file.write(json.dumps(value).encode() + b"\n")


def _read_lines(path):
    """Parse each whole line. The last one may still be on its way."""
    if not path.exists():
        return []
    whole_lines = path.read_bytes().split(b"\n")[:-1]
    return [json.loads(line) for line in whole_lines]


@dataclass(frozen=True)
class Message:
    """What the server needs to know of a message: what the person said in it, or how many calls it made."""

    prompt: str = ""
    call_count: int = 0


def _text(content):
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "") for part in content or [])


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


class AnthropicMessages:
    def messages(self, request):
        for message in request["messages"]:
            if message["role"] != "assistant":
                yield Message(prompt=_text(message["content"]))
            elif isinstance(message["content"], list):
                yield Message(call_count=sum(part["type"] == "tool_use" for part in message["content"]))

    def events(self, request, calls):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": request["model"]}
        yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
        for index, call in enumerate(calls):
            block = {"type": "tool_use", "id": _new_id("toolu"), "name": call.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
            yield from self._block_events(index, block, delta)
        if not calls:
            delta = {"type": "text_delta", "text": LAST_WORDS}
            yield from self._block_events(0, {"type": "text", "text": ""}, delta)
        reason = "tool_use" if calls else "end_turn"
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}

    def _block_events(self, index, block, delta):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}


class OpenAIResponses:
    def messages(self, request):
        for item in request["input"]:
            kind = item.get("type", "message")
            if kind.endswith("_call"):
                yield Message(call_count=1)
            elif item.get("role") == "user" or kind == "agent_message":
                yield Message(prompt=_text(item["content"]))

    def events(self, request, calls):
        response = {"id": _new_id("resp")}
        yield {"type": "response.created", "response": response}
        for call in calls:
            yield {"type": "response.output_item.done", "item": self._item(call)}
        if not calls:
            content = [{"type": "output_text", "text": LAST_WORDS}]
            item = {"type": "message", "id": _new_id("msg"), "role": "assistant", "content": content}
            yield {"type": "response.output_item.done", "item": item}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        yield {"type": "response.completed", "response": response | {"usage": usage}}

    def _item(self, call):
        item = {"name": call.tool, "call_id": _new_id("call")}
        if call.namespace is not None:
            item["namespace"] = call.namespace
        if isinstance(call.arguments, str):
            return item | {"type": "custom_tool_call", "input": call.arguments}
        return item | {"type": "function_call", "arguments": json.dumps(call.arguments)}


class OpenAIChat:
    def messages(self, request):
        for message in request["messages"]:
            if message["role"] == "user":
                yield Message(prompt=_text(message["content"]))
            else:
                yield Message(call_count=len(message.get("tool_calls") or []))

    def events(self, request, calls):
        chunk = {
            "id": _new_id("chat"),
            "object": "chat.completion.chunk",
            "created": 0,
            "model": request["model"],
        }
        delta = {"role": "assistant"}
        if calls:
            delta["tool_calls"] = [self._tool_call(index, call) for index, call in enumerate(calls)]
        else:
            delta["content"] = LAST_WORDS
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        yield chunk | {"choices": [ending], "usage": usage}

    def _tool_call(self, index, call):
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        return {"index": index, "id": _new_id("call"), "type": "function", "function": function}


class GeminiContent:
    def messages(self, request):
        for content in request["contents"]:
            if content["role"] == "user":
                yield Message(prompt=_text(content["parts"]))
            else:
                yield Message(call_count=sum("functionCall" in part for part in content["parts"]))

    def events(self, request, calls):
        parts = [{"functionCall": {"name": call.tool, "args": call.arguments}} for call in calls]
        content = {"role": "model", "parts": parts or [{"text": LAST_WORDS}]}
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


_PROTOCOLS = {
    "/messages": AnthropicMessages(),
    "/responses": OpenAIResponses(),
    "/chat/completions": OpenAIChat(),
    ":streamGenerateContent": GeminiContent(),
    ":generateContent": GeminiContent(),
}
"""The protocol for each ending of a request's path."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        protocol = next((each for ending, each in _PROTOCOLS.items() if path.endswith(ending)), None)
        if protocol is None:
            self.send_error(404)
            return
        request = json.loads(body)
        self.server.model.log(request)
        calls = []
        # A request without tools is for something on the side, such as the conversation's title.
        if request.get("tools"):
            calls = self.server.model.next_calls(list(protocol.messages(request)))
        events = list(protocol.events(request, calls))
        if path.endswith(":generateContent"):
            self._reply("application/json", json.dumps(events[0]))
            return
        stream = "".join(_server_sent(event) for event in events)
        if isinstance(protocol, OpenAIChat):
            stream += "data: [DONE]\n\n"
        self._reply("text/event-stream", stream)

    def _reply(self, content_type, text):
        body = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        """Keep stderr for errors."""


def _server_sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _serve(directory):
    """Print a line once requests are accepted, and serve until stdin is closed."""
    server = ThreadingHTTPServer(("127.0.0.1", PORT), _Handler)
    server.model = Model(directory)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _serve(sys.argv[1])
