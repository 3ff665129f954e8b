"""Sealing, which turns bytes into what a remote holds: compressed, and then encrypted or given a checksum.

A seal is bound to a file's path and an offset in it, so sealed bytes cannot be moved to another place.
"""

import functools
import hmac
import os
import threading

import zstandard
from blake3 import blake3

from treehold._errors import DeniedError, UnsupportedError
from treehold._remote.files.backend import damage_error
from treehold._remote.files.format import Config, Encryption, new_token

KEY_VARIABLE = "TREEHOLD_KEY"
EXTRA_HINT = "Install treehold with its extra `remote`."

_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(3, hash_log=15, chain_log=14, min_match=5)
"""Level 3, but with smaller tables, which fit the cache and so are faster."""
_CHECKSUM_SIZE = 16
_NONCE_SIZE = 12
_TAG_SIZE = 16


class _Codecs(threading.local):
    """One compressor and one decompressor for each thread, because neither is thread-safe."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


class Sealer:
    """Seals and unseals the files of one remote. It is thread-safe."""

    def __init__(self, config: Config, key: str | None, url: str) -> None:
        """Check a key against a remote's config.

        Raises:
            DeniedError: The key is wrong or missing, or the remote is not encrypted and yet a key was given.
        """
        self._master_key = None
        if config.encryption is None:
            if key is not None:
                raise DeniedError(
                    f"a key was given, but {url} is not encrypted.",
                    hint=f"Its first push decides that. Use another URL, or no key and no {KEY_VARIABLE}.",
                )
            return
        hint = f"Set {KEY_VARIABLE}, or pass key=, to the key of its first push."
        if key is None:
            raise DeniedError(f"{url} is encrypted, and no key was given.", hint=hint)
        self._master_key = _master_key(key, config.encryption.salt)
        if not hmac.compare_digest(_key_check(self._master_key), config.encryption.check):
            raise DeniedError(f"the key is not the one that {url} is encrypted with.", hint=hint)

    @property
    def is_encrypted(self) -> bool:
        """Whether there is a key."""
        return self._master_key is not None

    def seal(self, data: bytes, path: str, start: int = 0) -> bytes:
        """Return the bytes to put at an offset of a file."""
        frame = _codecs.compressor.compress(data)
        if self._master_key is None:
            return frame + _checksum(frame, path, start)
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE_SIZE)
        return nonce + AESGCM(_file_key(self._master_key, path)).encrypt(nonce, frame, b"%d" % start)

    def unseal(self, sealed: bytes, path: str, *, limit: int) -> bytes:
        """Return what was sealed as a whole file, which is at most `limit` bytes, or raise `CorruptStoreError`."""
        return self.unseal_with_frame(sealed, path, 0, limit=limit)[0]

    def unseal_with_frame(self, sealed: bytes, path: str, start: int, *, limit: int) -> tuple[bytes, bytes]:
        """Return what was sealed, and also the zstd frame that holds it."""
        frame = self._authentic_frame(sealed, path, start)
        if frame is None:
            raise damage_error(f"{path} has been altered or cut short")
        try:
            if 0 <= zstandard.frame_content_size(frame) <= limit:
                return _codecs.decompressor.decompress(frame), frame
        except zstandard.ZstdError:
            pass
        raise damage_error(f"{path} holds data that is too large or cannot be decompressed")

    def _authentic_frame(self, sealed: bytes, path: str, start: int) -> bytes | None:
        if self._master_key is None:
            frame = sealed[:-_CHECKSUM_SIZE]
            return frame if sealed[-_CHECKSUM_SIZE:] == _checksum(frame, path, start) else None
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        if len(sealed) < _NONCE_SIZE + _TAG_SIZE:
            return None
        cipher = AESGCM(_file_key(self._master_key, path))
        try:
            return cipher.decrypt(sealed[:_NONCE_SIZE], sealed[_NONCE_SIZE:], b"%d" % start)
        except InvalidTag:
            return None


def new_encryption(key: str) -> Encryption:
    """Return the part of a new remote's config that goes with a key."""
    salt = new_token()
    return Encryption(salt, _key_check(_master_key(key, salt)))


@functools.lru_cache(maxsize=64)
def _master_key(key: str, salt: str) -> bytes:
    """Stretch a key. This is slow on purpose, so a process does it once for each remote."""
    try:
        from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
    except ImportError as error:
        raise UnsupportedError("a key needs the package `cryptography`.", hint=EXTRA_HINT) from error
    return Scrypt(bytes.fromhex(salt), length=32, n=1 << 15, r=8, p=1).derive(os.fsencode(key))


def _key_check(master_key: bytes) -> str:
    return blake3(b"check", key=master_key).hexdigest(16)


def _file_key(master_key: bytes, path: str) -> bytes:
    """Return a key for one file, so that no key seals enough for two random nonces to collide."""
    return blake3(b"file " + path.encode(), key=master_key).digest()


def _checksum(frame: bytes, path: str, start: int) -> bytes:
    return blake3(f"{path} {start} ".encode()).update(frame).digest(_CHECKSUM_SIZE)
