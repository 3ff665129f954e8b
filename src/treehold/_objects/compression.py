"""Compressing stored data with zstd. `zstandard` is imported on first use, to keep start-up quick."""

import threading
from typing import TYPE_CHECKING

from treehold._errors import corrupt_store_error

if TYPE_CHECKING:
    import zstandard

_TOO_FEW_FOR_ONE_CALL = 32


class _Codecs(threading.local):
    """One compressor and one decompressor for each thread, because neither is thread-safe."""

    def __init__(self) -> None:
        self._compressor: zstandard.ZstdCompressor | None = None
        self._decompressor: zstandard.ZstdDecompressor | None = None

    def compressor(self) -> "zstandard.ZstdCompressor":
        if self._compressor is None:
            import zstandard

            # Level 1, but with a smaller table, which fits the cache and so is faster.
            fast = zstandard.ZstdCompressionParameters.from_level(1, min_match=6, hash_log=13)
            self._compressor = zstandard.ZstdCompressor(compression_params=fast)
        return self._compressor

    def decompressor(self) -> "zstandard.ZstdDecompressor":
        if self._decompressor is None:
            import zstandard

            self._decompressor = zstandard.ZstdDecompressor()
        return self._decompressor


_codecs = _Codecs()


def compress(data: bytes) -> bytes:
    """Return the data as one zstd frame."""
    return _codecs.compressor().compress(data)


def compress_all(contents: list[bytes]) -> list[bytes]:
    """Return each of the contents as one zstd frame. What comes back for an empty one is not to be used.

    Many contents are compressed in one call where zstandard can do so, which spares a worker thread from waiting
    for the interpreter lock after each.
    """
    if len(contents) > _TOO_FEW_FOR_ONE_CALL:
        import zstandard

        if "multi_compress_to_buffer" in zstandard.backend_features:
            # The call refuses empty input. No frame is shorter than that, so the stand-in is never stored.
            frames = _codecs.compressor().multi_compress_to_buffer([data or b"\0" for data in contents])
            return [frames[index].tobytes() for index in range(len(frames))]
    return [compress(data) for data in contents]


def decompress(data: bytes, size: int | None = None) -> bytes:
    """Return the content of a zstd frame.

    Raises:
        CorruptStoreError: The frame is damaged, or `size` is given and its header states another.
    """
    import zstandard

    try:
        # A damaged header could otherwise ask for any amount of memory.
        if size is None or zstandard.frame_content_size(data) == size:
            return _codecs.decompressor().decompress(data)
    except (zstandard.ZstdError, MemoryError):
        pass
    raise corrupt_store_error("compressed data cannot be decoded")
