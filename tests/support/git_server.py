"""git's own server, over HTTP on the loopback address."""

import base64
import gzip
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class GitServer:
    """Serves the repositories in a folder. With `login` set to "name:password", it asks for that."""

    def __init__(self, folder):
        self.requests, self.login, self.on_request = [], None, lambda: None
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.requests.append(self.path)
                server.on_request()
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.headers.get("Content-Encoding") == "gzip":
                    body = gzip.decompress(body)
                if server.login and self.headers.get("Authorization") != server._authorization():
                    self.wfile.write(b"HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic\r\n\r\n")
                    return
                path, _, query = self.path.partition("?")
                variables = {
                    "PATH": os.environ["PATH"],
                    "GIT_PROJECT_ROOT": str(folder),
                    "GIT_HTTP_EXPORT_ALL": "1",
                    "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                    "REQUEST_METHOD": self.command,
                    "PATH_INFO": path,
                    "QUERY_STRING": query,
                    "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                }
                said = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
                status = said.partition(b"\r\n")[0][8:] if said.startswith(b"Status: ") else b"200 OK"
                self.wfile.write(b"HTTP/1.0 " + status + b"\r\n" + said)

            do_POST = do_GET

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None  # tests hang up on it
        self.host = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def _authorization(self):
        return f"Basic {base64.b64encode(self.login.encode()).decode()}"

    def address(self, remote, login=None):
        return f"http://{f'{login}@' if login else ''}{self.host}/{remote.name}"

    def close(self):
        self._server.shutdown()
        self._server.server_close()
