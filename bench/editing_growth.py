"""Measures how the language server's CPU time for each request grows with the file.

Prints the table of docs/editor.md, and fails if ten times the text takes over 15 times as long.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

from editing_client import Client, Document

MOST_GROWTH = 15
NOISE_MS = 1.0  # a shorter time counts as this

START = """\
const C = 2;
fn twice<R>(v: Tensor<f32, [R]>) -> Tensor<f32, [R]> { return v * C; }
let a: Tensor<f16, [64, 64]> = 1;
"""
KERNEL = """kernel k#<M>(x: Tensor<f32, [M]>, y: mut Tensor<f32, [M]>) {
    grid m in M by 32 { y[m] = twice(x[m]) * C; }
}
"""
# What is repeated, with # for its number, and how often in the smaller file.
FILES = {
    "top-level products": ("let p# = a @ a;\n", 100),
    "kernels that call one function": (KERNEL, 200),
    "the same on one line": (KERNEL.replace("\n", " "), 200),
    "consts": ("/// Its comment.\nconst C# = C;\n", 1000),
    "unknown names": ("const C# = D# + C;\n", 1000),
}


def indent_every_line(document: Document) -> None:
    places = [{"line": n, "character": 0} for n in reversed(range(document.text.count("\n")))]
    changes = [{"range": {"start": place, "end": place}, "text": " "} for place in places]
    document.version += 1
    item = {"uri": document.uri, "version": document.version}
    document.client.notify(
        "textDocument/didChange", {"textDocument": item, "contentChanges": changes}
    )
    document.diagnostics()


def times_of(tensorc: str, text: str) -> dict[str, float]:
    client = Client([tensorc, "lsp"])
    outline = {"documentSymbol": {"hierarchicalDocumentSymbolSupport": True}}
    client.initialize(capabilities={"textDocument": outline, "workspace": {"applyEdit": True}})
    document = Document(client, "file:///nowhere/grown.tsr", text)
    ask, whole, name = document.ask, document.range(0, len(text)), text.index("C;")
    requests: dict[str, Callable[[], object]] = {
        "didOpen": document.diagnostics,
        "definition": lambda: ask("definition", name),
        "hover": lambda: ask("hover", text.index("v *")),
        "inlayHint": lambda: ask("inlayHint", range=whole),
        "completion": lambda: ask("completion", name),
        "signatureHelp": lambda: ask("signatureHelp", name),
        "documentHighlight": lambda: ask("documentHighlight", name),
        "references": lambda: ask("references", name),
        "rename": lambda: ask("rename", name, newName="Q"),
        "documentSymbol": lambda: ask("documentSymbol"),
        "formatting": lambda: ask("formatting"),
        "semanticTokens": lambda: ask("semanticTokens/full"),
        "codeAction": lambda: ask("codeAction", range=whole),
        "workspace/symbol": lambda: client.request("workspace/symbol", {"query": ""}),
        "didChange": lambda: indent_every_line(document),
    }
    cpu_clock, times, before = ~client.process.pid << 3 | 2, {}, 0.0
    for method, send in requests.items():
        send()
        now = time.clock_gettime(cpu_clock) * 1e3
        times[method], before = max(now - before, NOISE_MS), now
    client.close()
    return times


def best_times(tensorc: str, text: str) -> dict[str, float]:
    runs = [times_of(tensorc, text) for _ in range(3)]
    return {method: min(run[method] for run in runs) for method in runs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensorc", default=str(Path(__file__).parents[1] / "build" / "tensorc"))
    tensorc = parser.parse_args().tensorc
    print("| a file of | count | slowest request | CPU ms | at ten times | most growth of any |")
    print("|---|--:|---|--:|--:|--:|")
    missed = []
    for name, (part, count) in FILES.items():
        small, large = (
            best_times(tensorc, START + "".join(part.replace("#", str(i)) for i in range(n)))
            for n in (count, 10 * count)
        )
        growth = {method: large[method] / small[method] for method in small}
        slowest = max(large, key=large.__getitem__)
        cells = f"`{slowest}` | {small[slowest]:.0f} | {large[slowest]:.0f}"
        print(f"| {name} | {count:,} | {cells} | {max(growth.values()):.1f} |", flush=True)
        missed += [f"{method} on {name}" for method in growth if growth[method] > MOST_GROWTH]
    if missed:
        sys.exit(f"grew too fast: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
