"""The HTTP interface of a `SteppedService`, served from a thread of this process."""

import socket
from contextlib import contextmanager
from threading import Thread

import uvicorn

from scanwarden.web.app import create_app


@contextmanager
def serve_http(service):
    """Yield the base URL of the application of `service`."""
    app = create_app(service.components, is_demo=False)
    config = uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def open_page(browser, **options):
    """Yield a page that may raise no error, break no content policy, and load nothing external."""
    errors = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on("console", lambda m: "Content Security" in m.text and errors.append(m.text))
        local_prefixes = ("http://127.0.0.1:", "https://127.0.0.1:", "file:", "data:", "blob:")
        page.on("request", lambda r: r.url.startswith(local_prefixes) or errors.append(r.url))
        yield page
    assert errors == []
