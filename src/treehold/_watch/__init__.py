"""The watcher, and the streams of events that it feeds.

Events are not sent from the change feed to a consumer. The `watcher` has changes recorded in the store's
history, as any snapshot does, and uses `debounce` to cut that history into batches. Each `subscription` queues the
bounds of its batches, and `event_reader` turns them into `events` when the consumer asks its `stream`. So a stream
tells of every process on the store, and a slow consumer costs no memory. `rescan` finds what a feed has missed.
"""
