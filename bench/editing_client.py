"""A small Language Server Protocol client, for the editing benchmark and the server's tests."""

import json
import re
import subprocess
from typing import Any

Json = Any
LINE_END = re.compile(r"\r\n|\r|\n")


def position(text: str, offset: int) -> dict[str, int]:
    """The protocol's position of `text[offset]`."""
    start = max(text.rfind("\n", 0, offset), text.rfind("\r", 0, offset)) + 1
    line = text.count("\n", 0, start) + text.count("\r", 0, start) - text.count("\r\n", 0, start)
    units = len(text[start:offset].encode("utf-16-le", "surrogatepass")) // 2
    return {"line": line, "character": units}


def offset_of(text: str, place: dict[str, int]) -> int:
    start = [0, *(match.end() for match in LINE_END.finditer(text))][place["line"]]
    before = text[start:].encode("utf-16-le")[: 2 * place["character"]]
    return start + len(before.decode("utf-16-le"))


def framed(message: Json) -> bytes:
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


class RefusedError(Exception):
    """The server answered with an error: its code and its message."""


class Client:
    """Starts a server. `published` holds the latest diagnostics of each URI."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.published: dict[str, Json] = {}
        self.received: list[Json] = []  # what else the server has sent unasked
        self.requests = 0

    def write(self, data: bytes) -> None:
        self.input.write(data)
        self.input.flush()

    def read(self) -> Json:
        header = self.output.readline()
        if not header:
            raise EOFError(f"the server ended with status {self.process.wait()}")
        self.output.readline()
        message = json.loads(self.output.read(int(header.removeprefix(b"Content-Length:"))))
        if message.get("method") == "textDocument/publishDiagnostics":
            self.published[message["params"]["uri"]] = message["params"]
        elif "method" in message:
            self.received.append(message)
        return message

    def notify(self, method: str, params: Json = None) -> None:
        self.write(framed({"method": method, "params": params}))

    def request(self, method: str, params: Json = None) -> Json:
        self.requests += 1
        self.write(framed({"id": self.requests, "method": method, "params": params}))
        message = self.read()
        while "method" in message or message["id"] != self.requests:
            message = self.read()
        if "error" in message:
            raise RefusedError(message["error"]["code"], message["error"]["message"])
        return message["result"]

    def initialize(self, **params: Json) -> Json:
        result = self.request("initialize", {"capabilities": {}, **params})
        self.notify("initialized", {})
        return result

    def close(self) -> int:
        self.request("shutdown")
        self.notify("exit")
        self.process.communicate()
        return self.process.returncode


class Document:
    """An open document, with the text that the server should now have."""

    def __init__(self, client: Client, uri: str, text: str) -> None:
        self.client, self.uri, self.text, self.version = client, uri, text, 1
        client.published.pop(uri, None)
        item = {"uri": uri, "languageId": "tsr", "version": 1, "text": text}
        client.notify("textDocument/didOpen", {"textDocument": item})

    def range(self, start: int, end: int) -> Json:
        return {"start": position(self.text, start), "end": position(self.text, end)}

    def change(self, start: int, end: int, text: str) -> bytes:
        """Makes the edit here, and returns the message that tells the server."""
        changes = [{"range": self.range(start, end), "text": text}]
        self.text = self.text[:start] + text + self.text[end:]
        self.version += 1
        document = {"uri": self.uri, "version": self.version}
        params = {"textDocument": document, "contentChanges": changes}
        return framed({"method": "textDocument/didChange", "params": params})

    def edit(self, start: int, end: int, text: str) -> None:
        self.client.write(self.change(start, end, text))

    def diagnostics(self) -> Json:
        """Waits for those of the current version."""
        while self.client.published.get(self.uri, {}).get("version") != self.version:
            self.client.read()
        return self.client.published[self.uri]["diagnostics"]

    def ask(self, method: str, offset: int | None = None, **params: Json) -> Json:
        if offset is not None:
            params["position"] = position(self.text, offset)
        params["textDocument"] = {"uri": self.uri}
        return self.client.request(f"textDocument/{method}", params)

    def close(self) -> None:
        self.client.notify("textDocument/didClose", {"textDocument": {"uri": self.uri}})
