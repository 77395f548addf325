"""Reads from a socket in few system calls, each of which releases the GIL to another thread."""

import select
import socket
import ssl

MAX_PDU_BYTES = 1 << 20
_READ_AHEAD_BYTES = 1 << 18


def check_pdu_length(byte_count: int) -> None:
    """Raise `ConnectionAbortedError` if a PDU of `byte_count` bytes is far over the limit."""
    # Some peers exceed the maximum length by the PDU header, or by slightly more.
    if byte_count > 2 * MAX_PDU_BYTES:
        raise ConnectionAbortedError("a PDU is longer than was agreed")


class SocketReader:
    """Reads ahead into one reused buffer."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._poller = connection, select.poll()
        self._poller.register(connection, select.POLLIN)
        self._buffer, self._start, self._end = memoryview(bytearray()), 0, 0

    def wait_for_data(self, timeout_seconds: float) -> bool:
        """Return whether data, or the end of the stream, is available within the timeout."""
        return (
            self._end > self._start
            or (isinstance(self._connection, ssl.SSLSocket) and self._connection.pending() > 0)
            or bool(self._poller.poll(1000 * timeout_seconds))
        )

    def read(self, byte_count: int) -> memoryview:
        """Return the next `byte_count` bytes, valid until the next call. Raises `OSError`."""
        if self._end - self._start < byte_count:
            self._fill_buffer(byte_count)
        self._start += byte_count
        return self._buffer[self._start - byte_count : self._start]

    def _fill_buffer(self, byte_count: int) -> None:
        check_pdu_length(byte_count)
        unread = self._buffer[self._start : self._end]
        if not unread or self._start + byte_count > len(self._buffer):
            if byte_count > len(self._buffer):
                self._buffer = memoryview(bytearray(byte_count + _READ_AHEAD_BYTES))
            self._buffer[: len(unread)] = unread
            self._start, self._end = 0, len(unread)
        while self._end - self._start < byte_count:
            if not (received := self._connection.recv_into(self._buffer[self._end :])):
                raise ConnectionResetError
            self._end += received
