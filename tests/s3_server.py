"""A real S3 server on loopback, and a relay in front of it that can misbehave."""

import json
import socket
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
from botocore import config, exceptions

from support import free_port, until

KEY, SECRET = "EARVOXTESTKEY", "a-secret-that-no-file-may-hold"
SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"


def settings(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
    }


class Seaweed:
    def __init__(self, folder):
        keys = [{"accessKey": KEY, "secretKey": SECRET}]
        user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        self._folder, self.port = folder, ports["s3.port"]
        self._options = ports | {
            **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1"),
            **{"master.telemetry": "false", "s3.port.iceberg": 0, "s3.config": folder / "s3.json"},
            **{"volume.max": 1000, "master.volumeSizeLimitMB": 64, "volume.minFreeSpace": 0},
            **{"master.raftHashicorp": "true", "master.electionTimeout": "1s", "dir": folder},
        }
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=settings(self.port)["AWS_ENDPOINT_URL"],
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=config.Config(retries={"total_max_attempts": 3}),
        )

    def start(self):
        command = ["weed", "server", "-s3", *(f"-{k}={v}" for k, v in self._options.items())]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self._folder)
        until(lambda: self._process.poll() is not None or _answers(self.client), 90)
        assert self._process.poll() is None, log.name

    def close(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def stopped(self):
        self.close()
        try:
            yield
        finally:
            self.start()


def _answers(client):
    with suppress(exceptions.BotoCoreError, exceptions.ClientError):
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket="test")
        return client.put_object(Bucket="test", Key="ready", Body=b"x")


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def relay(self):
        chunked = self.headers["Transfer-Encoding"] == "chunked"
        body = (
            list(self.chunks())
            if chunked
            else self.rfile.read(int(self.headers["Content-Length"] or 0))
        )
        with self.server.lock:
            self.server.requests.append((self.command, self.path))
            trouble = next(self.server.troubles, None)
        if trouble == "throttle":
            return self.answer(503, [("Content-Length", len(SLOW_DOWN))], SLOW_DOWN)
        with closing(HTTPConnection("127.0.0.1", self.server.target)) as upstream:
            headers = {k: v for k, v in self.headers.items() if k.lower() != "expect"}
            upstream.request(self.command, self.path, body, headers, encode_chunked=chunked)
            data = (reply := upstream.getresponse()).read()
        headers = [(k, v) for k, v in reply.getheaders() if k != "Transfer-Encoding"]
        headers += [("Content-Length", len(data))] * (reply.getheader("Content-Length") is None)
        if trouble != "drop":
            return self.answer(reply.status, headers, data)
        if len(data) > 1000:  # The work is done, and the answer is cut off or lost.
            self.answer(reply.status, headers, data[: len(data) // 2])
        self.connection.shutdown(socket.SHUT_RDWR)
        self.close_connection = True

    def chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:size]
        self.rfile.readline()

    def answer(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data * (self.command != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextmanager
def relay(target):
    """Its `troubles` say what befalls each next request: throttle, drop or None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Relay) as server:
        server.target, server.troubles, server.requests = target, iter(()), []
        server.lock = threading.Lock()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
