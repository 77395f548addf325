"""The DICOM listener: C-ECHO, and C-STORE into the spool."""

import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from pynetdicom import evt
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association
from pynetdicom.events import Event, EventHandlerType

from scanwarden.errors import StartupError
from scanwarden.network.commands import Command
from scanwarden.network.dicom_client import VERIFICATION
from scanwarden.network.negotiation import negotiate_contexts
from scanwarden.network.socket_reader import MAX_PDU_BYTES
from scanwarden.network.streaming import (
    configure_pynetdicom,
    serve_requests,
    stop_awaiting_request,
    tune_socket,
)
from scanwarden.network.transfer import RefusalReason, Transfer
from scanwarden.settings.network import DicomSettings
from scanwarden.storage.spool import Spool
from scanwarden.utils.logs import log

_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
REFUSAL_RESPONSES = {
    RefusalReason.DISK_FULL: (_OUT_OF_RESOURCES, "The disk is nearly full; try again later"),
    RefusalReason.QUEUE_FULL: (_OUT_OF_RESOURCES, "Too many scans are waiting; try again later"),
    RefusalReason.WRITE_FAILED: (
        _OUT_OF_RESOURCES,
        "The object could not be written; try again later",
    ),
    RefusalReason.INTERRUPTED: (_OUT_OF_RESOURCES, "The connection closed"),
    RefusalReason.TOO_LARGE: (_CANNOT_UNDERSTAND, "The object is larger than dicom.max_object_mb"),
    RefusalReason.NOT_DICOM: (_CANNOT_UNDERSTAND, "It is not a DICOM file"),
    RefusalReason.EMPTY: (_CANNOT_UNDERSTAND, "The request has no data set"),
}


class Listener:
    """A storage SCP that listens while it is entered as a context manager."""

    def __init__(
        self,
        settings: DicomSettings,
        tls: ssl.SSLContext | None,
        spool: Spool,
        on_store: Callable[[RefusalReason | None], None],
    ) -> None:
        self._tls = tls
        self._settings, self._spool, self._on_store = settings, spool, on_store
        self._writers: dict[Association, _SpoolWriter] = {}
        configure_pynetdicom()
        self._ae = ae = ApplicationEntity(settings.ae_title)
        ae.add_supported_context(VERIFICATION)
        ae.require_calling_aet = list(settings.allowed_callers)
        ae.maximum_associations = settings.max_associations
        ae.maximum_pdu_size = MAX_PDU_BYTES
        ae.acse_timeout = ae.network_timeout = settings.idle_seconds
        self.port = settings.port

    def __enter__(self) -> Self:
        handlers: list[EventHandlerType] = [
            (evt.EVT_CONN_OPEN, self._on_open),
            (evt.EVT_REQUESTED, negotiate_contexts),
            (evt.EVT_REJECTED, self._on_reject),
            (evt.EVT_CONN_CLOSE, self._on_close),
        ]
        address = (str(self._settings.host), self.port)
        try:
            server = self._ae.start_server(
                address, block=False, ssl_context=self._tls, evt_handlers=handlers
            )
        except OSError as error:
            raise StartupError(f"Cannot open DICOM port {self.port}: {error.strerror}.") from None
        assert server is not None
        assert server.socket is not None
        # The default backlog of 5 makes simultaneous senders wait for TCP to try again.
        server.socket.listen(socket.SOMAXCONN)
        server.verify_request = self._has_capacity  # type: ignore[method-assign,assignment]
        self.port = server.server_address[1]
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop listening. Senders keep the objects that were not acknowledged."""
        self._ae.shutdown()

    def get_transfer_start_times(self) -> dict[str | None, float]:
        """Return the start time of each sender's oldest transfer in progress."""
        transfers = filter(None, (writer.transfer for writer in list(self._writers.values())))
        newest_first = sorted(transfers, key=lambda transfer: -transfer.started_at)
        return {transfer.sender: transfer.started_at for transfer in newest_first}

    def _has_capacity(self, *_: object) -> bool:
        """A connection uses two threads. Up to this limit, a rejected caller receives a reason."""
        return len(self._ae.active_associations) < 2 * self._settings.max_associations

    def _on_open(self, event: Event) -> None:
        max_bytes = self._settings.max_object_mb << 20
        writer = _SpoolWriter(event.assoc, self._spool, max_bytes, self._on_store)
        self._writers[event.assoc] = writer
        tune_socket(event.assoc, self._settings.idle_seconds)
        serve_requests(event.assoc, writer)

    def _on_reject(self, event: Event) -> None:
        log.warning("association_rejected", sender=event.assoc.requestor.ae_title)

    def _on_close(self, event: Event) -> None:
        stop_awaiting_request(event.assoc)
        if (writer := self._writers.pop(event.assoc, None)) and (transfer := writer.transfer):
            transfer.refuse(RefusalReason.INTERRUPTED)


@dataclass
class _SpoolWriter:
    """Writes one association's objects to the spool."""

    association: Association
    spool: Spool
    max_bytes: int
    on_store: Callable[[RefusalReason | None], None]
    transfer: Transfer | None = None

    def begin_object(self, command: Command, syntax: str) -> Transfer:
        sender = self.association.requestor.ae_title
        header = command.encode_file_header(syntax, sender)
        self.transfer = Transfer(
            self.spool, sender, self.max_bytes, header, syntax.encode(), is_bulk=command.is_moved
        )
        return self.transfer

    def finish_object(self) -> tuple[int, str]:
        refusal = self.transfer.finish() if self.transfer else RefusalReason.EMPTY
        self.transfer = None
        self.on_store(refusal)
        if refusal is None:
            return _SUCCESS, ""
        log.warning("object_refused", sender=self.association.requestor.ae_title, cause=refusal)
        return REFUSAL_RESPONSES[refusal]
