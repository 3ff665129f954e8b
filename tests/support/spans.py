"""Collecting spans with OpenTelemetry's own SDK."""

import pytest


class Spans:
    """A tracer of the SDK, and what it has exported."""

    def __init__(self):
        sdk = pytest.importorskip("opentelemetry.sdk.trace", reason="it comes with the dev extra")
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        self.exporter = InMemorySpanExporter()
        provider = sdk.TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = provider.get_tracer("treehold")

    def last(self, name):
        return [span for span in self.exporter.get_finished_spans() if span.name == f"treehold.{name}"][-1]
