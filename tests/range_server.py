"""An HTTP server of a directory on 127.0.0.1, with range requests, latency and injected faults."""

import contextlib
import re
import socket
import struct
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Request(NamedTuple):
    method: str
    name: str  # the path of the file, relative to the served directory
    offset: int
    size: int  # of the response body


class RangeRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, name = self.server, unquote(urlsplit(self.path).path).split("/", 2)[-1]
        path = server.directory / name
        status = path.stat() if path.is_file() else None
        file_size = status.st_size if status else 0
        byte_range = server.supports_ranges and re.fullmatch(
            r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""
        )
        start = int(byte_range[1]) if byte_range else 0
        stop = min(int(byte_range[2]) + 1, file_size) if byte_range and byte_range[2] else file_size
        request = Request(self.command, name, start, stop - start if self.command == "GET" else 0)
        server.requests.append(request)
        time.sleep(server.latency)
        fault = server.get_fault(request) if status else 404
        self.close_connection |= bool(fault)
        if isinstance(fault, int) or start >= stop:
            self.send_error(fault or 416)
        elif fault == "stall":
            self.rfile.read(1)  # until the client disconnects
        elif fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif fault != "close":
            self.send_response(206 if byte_range else 200)
            if byte_range:
                self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{file_size}")
            self.send_header("Content-Length", str(stop - start))
            self.send_header("ETag", f'"{status.st_mtime_ns}-{file_size}"')
            self.end_headers()
            if (
                sent_size := min(request.size // 2, server.truncated_size)
                if fault == "truncate"
                else request.size
            ):
                with path.open("rb") as file:
                    self.connection.sendfile(file, start, sent_size)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class RangeServer(ThreadingHTTPServer):
    """Serves `directory` under `url`, waits `latency` seconds before each response, and logs `requests`.

    `get_fault(request)` returns None, an HTTP status, "close", "reset", "stall" or "truncate".
    """

    request_queue_size = 1024
    supports_ranges = True
    truncated_size = 300  # the maximum bytes of a truncated body

    def __init__(self, directory, latency=0):
        super().__init__(("127.0.0.1", 0), RangeRequestHandler)
        self.directory, self.latency, self.requests = directory, latency, []
        self.get_fault = lambda request: None
        # GDAL caches responses by URL, and a port may be used again.
        self.url = f"http://127.0.0.1:{self.server_port}/{uuid.uuid4()}"

    @property
    def sent_bytes(self):
        return sum(request.size for request in self.requests)

    def handle_error(self, *_):
        """Ignore clients that disconnect."""


@contextlib.contextmanager
def serve_directory(directory, latency=0):
    """Yield a running `RangeServer`."""
    with RangeServer(directory, latency) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
