"""Opens a listening port."""

import os
import socket

from scanwarden.errors import StartupError
from scanwarden.settings.network import DicomSettings, HttpSettings


def open_port(section: str, settings: DicomSettings | HttpSettings) -> socket.socket:
    """Return a listening socket. `section` is the name of `settings` in error messages."""
    family = socket.AF_INET6 if settings.host.version == 6 else socket.AF_INET
    try:
        server = socket.create_server((str(settings.host), settings.port), family=family)
    except OSError as error:
        address = f"{section}.port {settings.port} on {settings.host}"
        raise StartupError(f"Cannot open {address}: {os.strerror(error.errno or 0)}.") from None
    # Inherited by each connection. Without it, a kept-alive request waits 40 ms for its body.
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server
