"""Serves an established association's requests directly from its socket, and tunes the sockets.

All use of pynetdicom's internals is here. pynetdicom still negotiates, releases and aborts. Its
own request handling passes each request between two polling threads, holds each object in memory
or in an unsynced file, and reads a PDU of any length.
"""

import socket
import struct
import time
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Protocol

from pynetdicom import _config, timer
from pynetdicom.association import Association

from scanwarden.network.commands import C_STORE, Command
from scanwarden.network.socket_reader import MAX_PDU_BYTES, SocketReader, check_pdu_length

_MAX_COMMAND_BYTES = 1 << 14
_PDU, _FRAGMENT = struct.Struct(">BxI"), struct.Struct(">IBB")
_P_DATA, _IS_COMMAND, _IS_LAST = 4, 1, 2
_ESTABLISHED, _CLOSED, _INVALID = "Sta6", "Evt17", "Evt19"
# A service shutdown is detected within this interval.
_POLL_SECONDS = 0.25


class ObjectSink(Protocol):
    """Receives the data set of one object."""

    def write(self, data: memoryview) -> None:
        """Append `data` to the object."""


class ObjectStore(Protocol):
    """The destination of an association's objects."""

    def begin_object(self, command: Command, syntax: str) -> ObjectSink:
        """Return the sink for the data set of `command`, in the transfer `syntax`."""

    def finish_object(self) -> tuple[int, str]:
        """Return the last C-STORE's status and comment. Success is acknowledged immediately."""


def serve_requests(association: Association, store: ObjectStore) -> None:
    """Handle the requests of `association` with `store`. Call it when the connection opens."""
    _RequestHandler(association, store)


def tune_socket(association: Association, idle_seconds: float) -> None:
    """Set TCP_NODELAY, a timeout of `idle_seconds` and large reads on the association's socket."""
    transport = association.dul.socket
    if transport is None or transport.socket is None:
        return
    transport.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # pynetdicom's own timers do not run while it waits for the rest of a PDU.
    transport.socket.settimeout(idle_seconds)
    transport.recv = partial(_receive_bytes, transport.socket)  # type: ignore[method-assign]


def reserve_responses_for_caller(association: Association) -> None:
    """Stop pynetdicom's reactor thread from consuming responses.

    It may take and drop the first response to a request that closely follows another. A C-FIND
    then loses a match, or a C-STORE times out.
    """
    get = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: get(block) if block else (None, None)  # type: ignore[method-assign]


def stop_awaiting_request(association: Association) -> None:
    """Call when the connection closes, or a port probe would occupy a slot for a minute."""
    if association.requestor.primitive is None:
        association.dul.to_user_queue.put(None)  # type: ignore[arg-type]


def configure_pynetdicom() -> None:
    """Patch pynetdicom's logging and timers. Call it before creating an application entity."""
    # Its debug handlers describe every PDU, even when nothing is logged.
    _config.LOG_HANDLER_LEVEL = "none"
    # Its timers read the wall clock, so a step would abort every association.
    vars(timer)["time"] = SimpleNamespace(time=time.monotonic)


def _receive_bytes(connection: socket.socket, nr_bytes: int) -> bytearray:
    """Replace pynetdicom's 4 kB reads, each of which releases the GIL to another thread."""
    check_pdu_length(nr_bytes)
    data, count = bytearray(nr_bytes), 0
    with memoryview(data) as view:
        while count < nr_bytes and (part := connection.recv_into(view[count:])):
            count += part
    return data if count == nr_bytes else data[:count]


class _RequestHandler:
    def __init__(self, association: Association, store: ObjectStore) -> None:
        self._association, self._store, self._dul = association, store, association.dul
        assert self._dul.socket
        assert self._dul.socket.socket
        self._transport, self._socket = self._dul.socket, self._dul.socket.socket
        self._reader, self._command_buffer = SocketReader(self._socket), b""
        self._current_object: tuple[Command, ObjectSink] | None = None
        self._original_poll = self._dul._is_transport_event
        self._dul._is_transport_event = self._poll_transport  # type: ignore[method-assign]

    def _poll_transport(self) -> bool:
        """Replace one socket poll of pynetdicom's reader. Return whether an event is queued."""
        dul = self._dul
        is_serving = dul.state_machine.current_state == _ESTABLISHED and dul.event_queue.empty()
        if not is_serving or dul.idle_timer_expired():
            return False if is_serving else self._original_poll()
        # Pause the idle reactor thread, which would poll a thousand times a second.
        self._association._reactor_checkpoint.clear()
        try:
            return self._serve_pdus()
        except OSError:
            dul.event_queue.put(_CLOSED)
        except Exception:  # pynetdicom would end its thread without closing the connection
            dul.event_queue.put(_INVALID)
        finally:
            self._association._reactor_checkpoint.set()
        return True

    def _serve_pdus(self) -> bool:
        while self._dul.to_provider_queue.empty() and self._reader.wait_for_data(_POLL_SECONDS):
            kind, length = _PDU.unpack(header := self._reader.read(_PDU.size))
            if kind != _P_DATA:
                self._delegate_pdu(bytearray(header))
                return True
            self._handle_fragments(self._reader.read(length))
            self._dul._idle_timer.restart()
        return False

    def _delegate_pdu(self, header: bytearray) -> None:
        """Pass a PDU to pynetdicom, replaying the `header` that was already read."""
        receive, unread = self._transport.recv, [header]

        def replay(nr_bytes: int) -> bytearray:
            return unread.pop() if unread else bytearray(self._reader.read(nr_bytes))

        self._transport.recv = replay  # type: ignore[method-assign]
        try:
            self._dul._read_pdu_data()
        finally:
            self._transport.recv = receive  # type: ignore[method-assign]

    def _handle_fragments(self, pdu: memoryview) -> None:
        while pdu:
            length, context_id, flags = _FRAGMENT.unpack_from(pdu)
            context = self._association._accepted_cx.get(context_id)
            is_expected = bool(flags & _IS_COMMAND) == (self._current_object is None)
            if not (context and is_expected and 2 <= length <= len(pdu) - 4):
                raise ValueError("a fragment is malformed, or out of turn")
            fragment, pdu = pdu[_FRAGMENT.size : 4 + length], pdu[4 + length :]
            if self._current_object:
                command, sink = self._current_object
                sink.write(fragment)
                if flags & _IS_LAST:
                    self._current_object = None
                    self._send_response(context_id, command, *self._store.finish_object())
                continue
            self._command_buffer += fragment
            if len(self._command_buffer) > _MAX_COMMAND_BYTES:
                raise ValueError("a command is too long")
            if flags & _IS_LAST:
                command, self._command_buffer = Command.decode(self._command_buffer), b""
                if command.kind != C_STORE:
                    self._send_response(context_id, command, 0, "")
                elif command.has_data_set:
                    sink = self._store.begin_object(command, context.transfer_syntax[0])
                    self._current_object = command, sink
                else:
                    self._send_response(context_id, command, *self._store.finish_object())

    @cached_property
    def _max_response_bytes(self) -> int:
        return self._association.requestor.maximum_length or MAX_PDU_BYTES

    def _send_response(self, context_id: int, command: Command, status: int, comment: str) -> None:
        response = command.encode_response(status, comment)
        fragment_size = max(self._max_response_bytes - _FRAGMENT.size, 2)
        for start in range(0, len(response), fragment_size):
            part = response[start : start + fragment_size]
            flags = _IS_COMMAND | _IS_LAST * (start + fragment_size >= len(response))
            fragment = _FRAGMENT.pack(len(part) + 2, context_id, flags) + part
            self._socket.sendall(_PDU.pack(_P_DATA, len(fragment)) + fragment)
