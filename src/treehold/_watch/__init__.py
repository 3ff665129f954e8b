"""The watcher thread, and the streams of events that it feeds."""
