"""A package index on the loopback address, over a folder of wheels."""

import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Index:
    """`folder` is served as the default index, and `folder`/VARIANT as PyTorch's index for that variant."""

    def __init__(self, folder):
        self.folder, self.requests = Path(folder), []
        self.on_download = lambda name: None
        self.folder.mkdir()
        index = self

        class Handler(BaseHTTPRequestHandler):
            def do_HEAD(self):
                self.send_error(405)  # so uv downloads a wheel whole

            def do_GET(self):
                path = urllib.parse.unquote(self.path).strip("/")
                index.requests.append(path)
                body, kind = index._answer(path)
                self.send_response(200 if body else 404)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None  # tests kill pip in mid-download
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def _answer(self, path):
        if path.endswith((".whl", ".tar.gz")):
            self.on_download(path)
            return (self.folder / path).read_bytes(), "application/octet-stream"
        variant, _, project = path.rpartition("/")
        is_plain_list = project.startswith("rocm-rel-")  # as AMD's releases for Windows are
        found = (self.folder / path).glob("*") if is_plain_list else ()
        found = [*found, *(self.folder / variant).glob(f"{project.replace('-', '_')}-[0-9]*")]
        above = "" if is_plain_list else "../"
        links = (f'<a href="{above}{urllib.parse.quote(file.name)}">{file.name}</a>' for file in found)
        return "".join(links).encode(), "text/html"

    def close(self):
        self._server.shutdown()
        self._server.server_close()
