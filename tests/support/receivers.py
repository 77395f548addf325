"""A real webhook and a real mail server on loopback. Each has its port before it is started."""

import json
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.peers import find_free_port


class Webhook:
    def __init__(self):
        self.port, self.status, self._server = find_free_port(), 200, None
        self.bodies, self.paths, self.response = [], [], None
        self.url = f"http://127.0.0.1:{self.port}/hook/s3cr3t"

    @property
    def messages(self):
        return [f"{body['title']}\n{body['message']}" for body in self.bodies]

    def start(self):
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if (status := webhook.status) == 200 and body.startswith(b"{"):
                    webhook.paths.append(self.path)
                    webhook.bodies.append(json.loads(body))
                self.send_response(status)
                self.end_headers()
                if webhook.response:
                    self.wfile.write(json.dumps(webhook.response).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()


class MailServer:
    def __init__(self):
        self.port, self.messages, self._controller = find_free_port(), [], None
        self.url = f"mailto://127.0.0.1:{self.port}?from=qc@example.org&to=physics@example.org"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        mail = message_from_bytes(envelope.content, policy=policy.default)
        self.messages.append(f"{mail['Subject']}\n{mail.get_body(['plain']).get_content()}")
        return "250 OK"

    def start(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
