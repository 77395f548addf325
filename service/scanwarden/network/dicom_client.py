"""Opens associations with other DICOM nodes."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import evt
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association
from pynetdicom.events import EventHandlerType
from pynetdicom.presentation import PresentationContext, build_context, build_role
from pynetdicom.status import code_to_category

from scanwarden.errors import PeerError, PeerRefusalError
from scanwarden.network.streaming import (
    configure_pynetdicom,
    reserve_responses_for_caller,
    tune_socket,
)
from scanwarden.network.tls import create_client_context
from scanwarden.settings import Settings
from scanwarden.settings.network import Peer

VERIFICATION = "1.2.840.10008.1.1"
_CONNECT_SECONDS = 10
# An archive may have to fetch a study from slow storage.
_RESPONSE_SECONDS = 300


def build_uncompressed_context(sop_class: str) -> PresentationContext:
    """Return a presentation context for `sop_class` with the little-endian transfer syntaxes."""
    return build_context(sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])


@contextmanager
def open_association(
    peer: Peer,
    settings: Settings,
    contexts: Sequence[PresentationContext],
    *,
    receiving: Sequence[PresentationContext] = (),
    handlers: Sequence[EventHandlerType] = (),
) -> Iterator[Association]:
    """Open an association. `peer` must accept all `contexts`, and may send over `receiving`."""
    configure_pynetdicom()
    ae, connected = ApplicationEntity(settings.dicom.ae_title), list[object]()
    ae.connection_timeout = ae.acse_timeout = _CONNECT_SECONDS
    ae.dimse_timeout = ae.network_timeout = _RESPONSE_SECONDS
    received_classes = dict.fromkeys(str(context.abstract_syntax) for context in receiving)
    endpoint = f"{peer.ae_title} at {peer.host}, port {peer.port}"
    try:
        association = ae.associate(
            peer.host,
            peer.port,
            [*contexts, *receiving],
            peer.ae_title,
            ext_neg=[build_role(sop_class, scp_role=True) for sop_class in received_classes],
            tls_args=(create_client_context(settings.tls), peer.host) if peer.tls else None,
            evt_handlers=[
                (evt.EVT_CONN_OPEN, lambda event: tune_socket(event.assoc, _RESPONSE_SECONDS)),
                (evt.EVT_CONN_OPEN, lambda event: reserve_responses_for_caller(event.assoc)),
                (evt.EVT_CONN_OPEN, connected.append),
                *handlers,
            ],
        )
    except OSError, UnicodeError:
        raise PeerError(f"The host name {peer.host} cannot be resolved.") from None
    try:
        if not connected:
            raise PeerError(
                f"{endpoint} cannot be reached: {_diagnose_connection(peer, settings)}."
            )
        if association.is_rejected:
            raise PeerError(
                f"{endpoint} rejects the call. Check its AE title, and that it knows ours, "
                f"{settings.dicom.ae_title}."
            )
        if not (association.is_established or association.rejected_contexts):
            raise PeerError(
                f"{endpoint} does not answer as a DICOM node. Check the port, whether it expects "
                "TLS, and that it trusts our certificate."
            )
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        for sop_class in {context.abstract_syntax for context in contexts} - accepted:
            raise PeerRefusalError(f"{endpoint} does not offer {UID(str(sop_class)).name}.")
        yield association
    finally:
        association.release()


def is_permanent_failure(status: int) -> bool:
    """Return whether a storage `status` concerns the object's class, content or syntax.

    Any other failure, such as A7xx (out of resources) or 0110 (processing), may be transient.
    """
    return status in (0x0117, 0x0122) or status >> 8 == 0xA9 or status >> 12 == 0xC


def check_status(status: Dataset, operation: str) -> None:
    """Raise `PeerError` if the response `status` of `operation` is missing or a failure."""
    if "Status" not in status:
        raise PeerError(f"The peer did not answer {operation}.")
    if code_to_category(status.Status) not in ("Success", "Warning", "Pending"):
        # The error comment is omitted, since it may identify the patient.
        error = PeerRefusalError if is_permanent_failure(status.Status) else PeerError
        raise error(f"The peer refused {operation}, with status {status.Status:04X}.")


def send_echo(peer: Peer, settings: Settings) -> None:
    """Send a C-ECHO to `peer`. Raises `PeerError` if it fails."""
    with open_association(
        peer, settings, [build_uncompressed_context(VERIFICATION)]
    ) as association:
        check_status(association.send_c_echo(), "C-ECHO")


def store_datasets(peer: Peer, settings: Settings, datasets: Sequence[Dataset]) -> None:
    """Send each of `datasets` to `peer` by C-STORE. Raises `PeerError` if one fails."""
    contexts = [
        build_uncompressed_context(uid) for uid in {dataset.SOPClassUID for dataset in datasets}
    ]
    with open_association(peer, settings, contexts) as association:
        for dataset in datasets:
            status = association.send_c_store(dataset) if association.is_established else Dataset()
            check_status(status, "C-STORE")


def _diagnose_connection(peer: Peer, settings: Settings) -> str:
    """Connect again to obtain the error, which pynetdicom only logs."""
    try:
        with socket.create_connection((peer.host, peer.port), _CONNECT_SECONDS) as connection:
            if peer.tls:
                create_client_context(settings.tls).wrap_socket(
                    connection, server_hostname=peer.host
                ).close()
    except OSError as error:
        return getattr(error, "verify_message", None) or error.strerror or "it timed out"
    return "the connection failed"
