"""Prevents idle HTTP connections from exhausting the connection limit."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 500
_IDLE_TIMEOUT_SECONDS = 10


class IdleClosingProtocol(H11Protocol):
    """Closes connections that send no complete request, which uvicorn never times out."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start the idle timer. At the connection limit, abort the longest-idle connection."""
        super().connection_made(transport)
        self._idle_since = self.loop.time()
        self._idle_timer = self.loop.call_later(_IDLE_TIMEOUT_SECONDS, self._close_if_idle)
        if len(self.connections) >= MAX_CONNECTIONS:
            idle = [c for c in self.connections if isinstance(c, IdleClosingProtocol) and c.is_idle]
            oldest = min(idle, key=lambda connection: connection._idle_since)
            if oldest is not self:
                self.connections.discard(oldest)
                oldest.transport.abort()

    def on_response_complete(self) -> None:
        """Restart the idle timer."""
        self._idle_since = self.loop.time()
        self._idle_timer.cancel()
        self._idle_timer = self.loop.call_later(_IDLE_TIMEOUT_SECONDS, self._close_if_idle)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        """Cancel the idle timer."""
        self._idle_timer.cancel()
        super().connection_lost(exc)

    @property
    def is_idle(self) -> bool:
        """Whether it has no request in progress, and no response left to send."""
        has_request = self.cycle is not None and not self.cycle.response_complete
        return not (has_request or self.transport.get_write_buffer_size())

    def _close_if_idle(self) -> None:
        if self.is_idle:
            self.transport.close()
