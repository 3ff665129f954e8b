"""A bounded cache, for where `functools.lru_cache` does not fit."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class LruCache(Generic[K, V]):
    """A thread-safe map that drops its least recently used values when their weights pass a limit."""

    def __init__(self, max_weight: int, *, keep_at_least: int = 1) -> None:
        """Make an empty cache. The last `keep_at_least` values stay however much they weigh."""
        self._max_weight = max_weight
        self._keep_at_least = keep_at_least
        self.reset()

    def reset(self) -> None:
        """Start afresh, with a new lock. This is for a forked child, where a thread that is gone may hold the old."""
        self._items: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        """Return the value for a key, or None if it is not cached."""
        with self._lock:
            item = self._items.get(key)
            if item is None:
                return None
            self._items.move_to_end(key)
            return item[0]

    def discard(self, key: K) -> None:
        """Forget the value for a key, if there is one."""
        with self._lock:
            item = self._items.pop(key, None)
            if item is not None:
                self._weight -= item[1]

    def put(self, key: K, value: V, weight: int = 1) -> None:
        """Cache a value. If the key has one already, that one stays."""
        with self._lock:
            if key in self._items:
                return
            self._items[key] = (value, weight)
            self._weight += weight
            while self._weight > self._max_weight and len(self._items) > self._keep_at_least:
                _, (_, dropped_weight) = self._items.popitem(last=False)
                self._weight -= dropped_weight
