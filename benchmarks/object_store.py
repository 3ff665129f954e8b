"""A MinIO server on loopback for the benchmarks of remotes, and a proxy that sees its traffic."""

import contextlib
import os
import re
import shutil
import socket
import socketserver
import subprocess
import threading
import time
import urllib.request

_USER = "made-up-user"
_PASSWORD = "made-up-password"
REQUEST_LINE = re.compile(rb"(?:GET|PUT|HEAD|POST|DELETE) /bucket\S* HTTP/1\.1\r\n")


@contextlib.contextmanager
def running_minio(directory):
    """Run MinIO with one empty bucket, and yield its port."""
    (directory / "bucket").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings = {f"MINIO_{name}": "off" for name in ("BROWSER", "UPDATE", "CALLHOME_ENABLE")}
    settings |= {"MINIO_ROOT_USER": _USER, "MINIO_ROOT_PASSWORD": _PASSWORD, "HOME": str(directory.parent)}
    command = [shutil.which("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}", directory]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with (
                    contextlib.suppress(OSError),
                    direct.open(f"http://127.0.0.1:{port}/minio/health/cluster"),
                ):
                    break
                time.sleep(0.1)
            yield port
        finally:
            server.kill()


def client_environment(port):
    """All that a client gets. With an endpoint and static credentials, none looks for a metadata service."""
    return {
        "PATH": os.environ["PATH"],
        "TREEHOLD_HOME": os.environ["TREEHOLD_HOME"],
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": _USER,
        "AWS_SECRET_ACCESS_KEY": _PASSWORD,
        # restic always encrypts, so treehold does too.
        "TREEHOLD_KEY": "made-up-key",
        "RESTIC_PASSWORD": "made-up-key",
    }


@contextlib.contextmanager
def counting_proxy(port):
    """Yield the port of a proxy, and a list of all that passes through it in either direction."""
    passed = []

    def relay(source, destination):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                passed.append(data)
                destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                threading.Thread(target=relay, args=(self.request, upstream), daemon=True).start()
                relay(upstream, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1], passed
        server.shutdown()
