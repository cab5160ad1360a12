"""A gateway on loopback that passes S3's requests on to a server, or fails them as Amazon and networks do."""

import http.client
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None  # Bytes of the body, after which the connection breaks.


def refusal(status, code, more="", **headers):
    body = f"<Error><Code>{code}</Code><Message>As the store words it.</Message>{more}</Error>".encode()
    return Reply(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


class Gateway:
    """`rule(request)` gives a reply, or None to pass the request on."""

    def __init__(self, upstream):
        self.upstream, self.rule, self.requests = upstream, lambda request: None, []

    def forward(self, request):
        with closing(http.client.HTTPConnection("127.0.0.1", self.upstream)) as connection:
            headers = {name: value for name, value in request.headers.items() if name != "Expect"}
            connection.request(request.method, request.path, request.body or None, headers)
            answer = connection.getresponse()
            headers = {name: value for name, value in answer.getheaders() if name != "Transfer-Encoding"}
            return Reply(answer.status, answer.read(), headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def answer(self):
        gateway, size = self.server.gateway, int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, self.headers, self.rfile.read(size))
        if len(request.body) < size:
            self.close_connection = True
            return
        gateway.requests.append(f"{request.method} {request.path}")
        reply = gateway.rule(request) or gateway.forward(request)
        self.close_connection = reply.cut_after is not None
        with suppress(ConnectionError):
            self.send_response_only(reply.status)
            for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if request.method == "HEAD" else reply.body[: reply.cut_after])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


@contextmanager
def gateway_for(monkeypatch, upstream=None):
    """Every S3 client that is made meanwhile goes through it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.gateway = Gateway(upstream)
        variables = {"ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}", "REGION": "us-east-1"}
        variables |= {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "EC2_METADATA_DISABLED": "true"}
        for name, value in variables.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        for name in ("AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_SESSION_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.gateway
        finally:
            server.shutdown()
