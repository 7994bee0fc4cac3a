"""A file's SHA-256, taken as its bytes go by."""

import hashlib
import threading


class RunningHash:
    """All streams of a file feed one hash: whichever first reads past the hashed part carries it on."""

    def __init__(self) -> None:
        self.hashed = 0
        self._digest = hashlib.sha256()
        self._lock = threading.Lock()

    def feed(self, offset: int, data: bytes) -> None:
        if offset + len(data) > self.hashed:  # a stream that lags need not wait for the lock
            with self._lock:
                if offset <= self.hashed <= offset + len(data):
                    self._digest.update(memoryview(data)[self.hashed - offset :])
                    self.hashed = offset + len(data)

    def hexdigest(self) -> str:
        return self._digest.hexdigest()
