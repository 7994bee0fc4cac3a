"""Puts a server at a distance: a relay on this machine that holds all bytes back for half a round trip."""

import multiprocessing
import queue
import socket
import threading
import time
from contextlib import contextmanager, suppress

_BLOCK_BYTES, _BLOCKS_IN_FLIGHT = 256 * 1024, 32


@contextmanager
def at_a_distance(port, round_trip_seconds):
    """Yield the port that stands for this one. The relay has a process of its own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = multiprocessing.Process(target=_serve, args=(listener, port, round_trip_seconds / 2), daemon=True)
        relay.start()
        try:
            yield listener.getsockname()[1]
        finally:
            relay.kill()


def _serve(listener, port, delay):
    while True:
        ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        for source, sink in (ends, ends[::-1]):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_flight = queue.Queue(_BLOCKS_IN_FLIGHT)
            threading.Thread(target=_receive, args=(source, in_flight, delay), daemon=True).start()
            threading.Thread(target=_deliver, args=(sink, in_flight), daemon=True).start()


def _receive(source, in_flight, delay):
    with suppress(OSError):
        while block := source.recv(_BLOCK_BYTES):
            in_flight.put((time.monotonic() + delay, block))
    in_flight.put(None)


def _deliver(sink, in_flight):
    with suppress(OSError):
        for arrival, block in iter(in_flight.get, None):
            time.sleep(max(0, arrival - time.monotonic()))
            sink.sendall(block)
        sink.shutdown(socket.SHUT_WR)
