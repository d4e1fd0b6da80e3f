"""Compiles one case's Triton peer. As a script it does so in a fresh process, and stops at PTX."""

import os
import sys
from collections.abc import Callable
from typing import Any

import triton
from cases import CASES, Peer


def compile_peer(peer: Peer, at_ptx: Callable[[], object]) -> str:
    """Returns the PTX. Calls `at_ptx` at the moment when ptxas would start."""

    def watch_last_stage(_backend: Any, stages: dict[str, Callable[..., Any]], *_: Any) -> None:
        assemble = stages["cubin"]

        def note_and_assemble(*arguments: Any) -> Any:
            at_ptx()
            return assemble(*arguments)

        stages["cubin"] = note_and_assemble

    triton.knobs.compilation.always_compile = True
    triton.knobs.runtime.add_stages_inspection_hook = watch_last_stage
    return str(peer.compile().asm["ptx"])


if __name__ == "__main__":
    (named,) = [case.peer for case in CASES if case.name == sys.argv[1] and case.peer]
    compile_peer(named, lambda: os._exit(0))
