"""What the spans of a push, a clone and a pull say of their traffic."""

from treehold import _tracing

from support.spans import Spans


def test_each_span_counts_the_requests_and_bytes_of_all_its_threads(ws, s3_url, requests, clone, monkeypatch):
    def assert_counted(name):
        attributes = spans.last(name).attributes
        assert attributes["treehold.requests"] == len(requests.made)
        assert attributes.get("treehold.bytes_sent", 0) == requests.sent
        assert attributes["treehold.bytes_received"] == requests.received
        requests.reset()

    spans = Spans()
    monkeypatch.setattr(_tracing, "_tracer", lambda: spans.tracer)
    ws.push(s3_url)
    other = clone(s3_url)
    assert spans.last("clone").attributes["treehold.requests"] > 0
    ws.write_text("a", "1")
    requests.reset()
    ws.push()
    assert_counted("push")
    other.pull()
    assert_counted("pull")
