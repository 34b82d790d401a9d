"""An S3 server (moto) on 127.0.0.1. It runs in a subprocess, because GDAL may hold the GIL while it waits.

The name of a bucket selects a fault: `read-only-*` refuses writes, and `flaky-*` fails one request in ten.
"""

import contextlib
import io
import json
import logging
import os
import random
import socket
import subprocess
import sys
import urllib.request
import uuid
from collections import Counter
from pathlib import Path

lazy import boto3

ACCESS_KEY, SECRET_KEY = "AKIADUMMYACCESSKEY", "dummy-secret-key"
ERROR_BODY = f"<Error><Code>{{}}</Code><AWSAccessKeyId>{ACCESS_KEY}</AWSAccessKeyId></Error>"


def serve_forever():
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug import Request, Response
    from werkzeug.serving import make_server

    moto_app, rng, counts = create_backend_app("s3"), random.Random(0), Counter()

    @Request.application
    def handle_request(request):
        if request.path == "/_counts":
            return Response(json.dumps(counts))
        # moto would store a body that a kill cut short. This raises for one, as S3 does.
        request.environ["wsgi.input"] = io.BytesIO(request.get_data())
        is_test_client = "Boto3" in request.user_agent.string
        bucket = "" if is_test_client else request.path.split("/")[1]
        if bucket.startswith("read-only") and request.method not in ("GET", "HEAD"):
            return Response(ERROR_BODY.format("AccessDenied"), 403)
        is_faulty = bucket.startswith("flaky") and rng.random() < 0.1
        fault = rng.choice([500, 503, "lost response"]) if is_faulty else None
        counts["faults"] += is_faulty
        if fault in (500, 503):
            return Response(ERROR_BODY.format("SlowDown"), fault)
        response = Response.from_app(moto_app, request.environ, buffered=True)
        if fault:
            request.environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        elif bucket and request.method == "GET":
            counts[request.path] += len(response.get_data())
        return response

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, handle_request, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()


@contextlib.contextmanager
def start_s3_server():
    """Yield the endpoint of a new server."""
    command = [sys.executable, "-m", "tests.object_store"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]
    ) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def configure_environment(monkeypatch, endpoint):
    """Direct every S3 request to `endpoint`, with dummy keys and no metadata look-up."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": endpoint,  # this and the next keep a metadata request local regardless
        "CPL_AWS_EC2_API_ROOT_URL": endpoint,
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


class Bucket:
    """A new bucket, accessed through boto3 and without faults."""

    def __init__(self, endpoint, prefix="bucket"):
        self.endpoint, self.name = endpoint, f"{prefix}-{uuid.uuid4().hex[:12]}"
        self.url, self.client = f"s3://{self.name}", boto3.client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=self.name)

    def upload_file(self, path, key=None):
        """Upload `path`, by default under its name, and return its URL."""
        self.client.put_object(Bucket=self.name, Key=key or path.name, Body=path.read_bytes())
        return f"{self.url}/{key or path.name}"

    def sign_url(self, key):
        return self.client.generate_presigned_url("get_object", {"Bucket": self.name, "Key": key})

    def list_keys(self, prefix=""):
        listing = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix)
        return [item["Key"] for item in listing.get("Contents", [])]

    def download_prefix(self, prefix, directory):
        """Copy the objects below `prefix` to `directory`, and return it."""
        for key in self.list_keys(f"{prefix}/"):
            path = directory / key.removeprefix(f"{prefix}/")
            with contextlib.suppress(self.client.exceptions.NoSuchKey):
                content = self.client.get_object(Bucket=self.name, Key=key)["Body"].read()
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        return directory

    def read_counts(self):
        """Return the server's number of "faults", and the bytes that it has sent, by path."""
        with urllib.request.urlopen(f"{self.endpoint}/_counts") as response:
            return Counter(json.load(response))


if __name__ == "__main__":
    serve_forever()
