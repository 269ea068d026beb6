"""A Hugging Face hub on the loopback, with one repository."""

import collections
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import quote, unquote

NAME = "owner/tiny"
COMMIT = "c0ffee" * 6 + "abcd"
WEIGHTS = "model.safetensors"
# Stands for a file's name in a request for the list of files.
LISTING = "(listing)"


class Request(NamedTuple):
    method: str
    file: str
    to_storage: bool
    token: str | None
    range: str | None


def is_large(file):
    return file.endswith((".safetensors", ".gguf"))


def etag_of(file, body):
    """SHA-256 for a file in Git LFS, and otherwise Git's id of the blob."""
    return (hashlib.sha256(body) if is_large(file) else hashlib.sha1(b"blob %d\0" % len(body) + body)).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """As the real hub does, it sends large files through a redirect to another host."""

    def log_message(self, *_):
        pass

    def answer(self, status, headers):
        self.send_response(status)
        # Retry-After spares the tests the pauses between attempts.
        for name, value in ({"Content-Length": 0, "Retry-After": 0} | headers).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        hub, path = self.server.hub, self.path.partition("?")[0]
        stored = self.server is hub.storage
        if path.startswith(f"/api/models/{NAME}/revision/"):
            revision, file = path.rpartition("/")[2], LISTING
        else:
            revision, _, file = path.removeprefix("/" if stored else f"/{NAME}/resolve/").partition("/")
        revision, file = unquote(revision), unquote(file)
        hub.requests.append(Request(self.command, file, stored, self.headers["Authorization"], self.headers["Range"]))
        commit = (hub.branches | {"main": hub.main}).get(revision, revision)
        if hub.down:
            self.answer(hub.down, {})
        elif faults := hub.faults[self.command, file]:
            self.answer(*faults.pop(0))
        elif commit not in hub.commits and f"/{NAME}/" in path:
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        elif commit not in hub.commits:
            self.answer(401, {"X-Error-Code": "RepoNotFound"})
        elif file == LISTING:
            self.list_files(hub, commit)
        elif file not in hub.commits[commit]:
            self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        else:
            self.serve_file(hub, commit, file, stored)

    do_HEAD = do_GET

    def list_files(self, hub, commit):
        if not hub.lists:
            return self.answer(404, {})
        listing = json.dumps({"sha": commit, "siblings": [{"rfilename": name} for name in hub.commits[commit]]})
        self.answer(200, {"Content-Length": len(listing)})
        self.wfile.write(listing.encode())

    def serve_file(self, hub, commit, file, stored):
        body = hub.commits[commit][file]
        etag = f'"{hub.etag(file, body)}"'
        if is_large(file) and not stored:
            # Clients tell the hub from its storage by the host's name.
            location = f"http://localhost:{hub.storage.server_port}/{commit}/{quote(file)}"
            linked = {"X-Linked-Etag": etag, "X-Linked-Size": len(body), "X-Repo-Commit": commit}
            return self.answer(302, linked | {"Location": location})
        first = int(self.headers["Range"][6:-1]) if self.headers["Range"] and hub.ranges else 0
        headers = {"ETag": '"storage"'} if stored else {"ETag": etag, "X-Repo-Commit": commit}
        if first:
            headers["Content-Range"] = f"bytes {first}-{len(body) - 1}/{len(body)}"
        self.answer(206 if first else 200, headers | {"Content-Length": len(body) - first})
        if self.command == "GET":
            send = hub.send_large if stored and hub.send_large else lambda write, body, first: write(body[first:])
            send(self.wfile.write, body, first)


class Hub:
    def __init__(self, folder, cache_root):
        self.commits, self.main = {COMMIT: {path.name: path.read_bytes() for path in folder.iterdir()}}, COMMIT
        self.cache = cache_root / f"models--{NAME.replace('/', '--')}"
        # The commits of the branches and tags other than main.
        self.branches = {}
        self.requests = []
        # For a method and a file, the statuses and headers that answer the next requests.
        self.faults = collections.defaultdict(list)
        # A status that answers every request.
        self.down = None
        # Called as send_large(write, body, first_byte), in place of sending the body of a large file.
        self.send_large = None
        self.etag, self.ranges, self.lists = etag_of, True, True
        self.front, self.storage = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        self.url = f"http://127.0.0.1:{self.front.server_port}"
        for server in (self.front, self.storage):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def files(self):
        return self.commits[self.main]

    def publish(self, files):
        """Moves main to a new commit, which has these files alone."""
        self.main = f"{len(self.commits):040x}"
        self.commits[self.main] = files

    def cached(self, file):
        return self.cache / "snapshots" / self.main / file

    def downloaded(self):
        return {each.file for each in self.requests if each.method == "GET"} - {LISTING}

    def close(self):
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()
