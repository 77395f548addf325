"""The TLS contexts of the DICOM and HTTP ports, and of outgoing connections."""

import socket
import ssl
from typing import Any

from scanwarden.errors import SettingsError
from scanwarden.settings import Settings
from scanwarden.settings.network import TlsSettings


class _LazyContext(ssl.SSLContext):
    """Defers the handshake. In pynetdicom's accept loop, one silent client would block all."""

    def wrap_socket(self, sock: socket.socket, *_: Any, **__: Any) -> ssl.SSLSocket:
        return super().wrap_socket(sock, server_side=True, do_handshake_on_connect=False)


def create_listener_context(settings: Settings) -> ssl.SSLContext | None:
    """Return the TLS context of the DICOM port, or None if `dicom.tls` is off."""
    if not settings.dicom.tls:
        return None
    context = _load_certificates(_LazyContext(ssl.PROTOCOL_TLS_SERVER), settings.tls)
    if settings.dicom.client_certificates:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def create_https_context(tls: TlsSettings) -> ssl.SSLContext:
    """Return the TLS context of the HTTP port."""
    return _load_certificates(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), tls)


def create_client_context(tls: TlsSettings) -> ssl.SSLContext:
    """Return a client context that trusts `tls.trusted`, or else the system's certificates."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if tls.trusted is None:
        context.load_default_certs()
    return _load_certificates(context, tls)


def _load_certificates(context: ssl.SSLContext, tls: TlsSettings) -> ssl.SSLContext:
    keys = "tls.certificate and tls.key"
    try:
        if tls.certificate:
            # Without a password, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(tls.certificate, tls.key, password="")
        keys = "tls.trusted"
        if tls.trusted:
            context.load_verify_locations(tls.trusted)
    except OSError as error:
        raise SettingsError(f"Cannot use {keys}: {error.strerror}. Expected PEM files.") from None
    return context
