"""Calls the C launcher, which every generated header also carries; see src/binding/launcher.c."""

import ctypes
import json
import struct
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any, NamedTuple

from ._compiler import library_path
from ._errors import ArgumentError, LaunchError

MAX_RANK, MAX_STRIDES = 6, 5
BROADCAST = -(2**63)
ARGUMENTS_REFUSED = 1
Allocate = Callable[[int], int]  # gives the address of a workspace of that many bytes
Message = ctypes.c_char * 512


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(library_path("libtensorc_launcher.so"))
    except OSError as error:
        raise LaunchError(f"cannot load the launcher: {error}") from None
    for name, result, arguments in [
        ("tensorc_launcher_open", c_void_p, [c_void_p, c_char_p, c_char_p, c_char_p]),
        ("tensorc_launcher_free", None, [c_void_p]),
        (
            "tensorc_launcher_launch",
            c_int,
            [c_void_p, c_char_p, c_void_p, c_size_t, c_void_p, c_char_p],
        ),
        ("tensorc_replay_message", c_char_p, []),
        ("tensorc_launcher_workspace", c_int64, [c_void_p, c_char_p, c_char_p]),
        ("tensorc_device_runs", c_bool, [c_int, c_char_p]),
        ("tensorc_arrays_overlap", c_bool, [c_char_p, c_char_p]),
    ]:
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def device_runs(capability: int, target: str) -> bool:
    return bool(_library().tensorc_device_runs(capability, target.encode()))


class Strided(NamedTuple):
    """Where any array lies."""

    address: int
    element_bytes: int
    shape: Sequence[int]
    strides: Sequence[int]  # in bytes

    def packed(self) -> bytes | None:
        """None if it is empty, or has more dimensions than any plane that needs a copy."""
        steps: list[tuple[int, int]] = []
        for length, stride in zip(self.shape, self.strides, strict=True):
            if steps and steps[-1][1] == length * stride:
                steps[-1] = steps[-1][0] * length, stride
            elif length != 1:
                steps.append((length, stride))
        if 0 in self.shape or len(steps) > MAX_RANK:
            return None
        lengths, strides = zip(*steps, *[(1, 0)] * (MAX_RANK - len(steps)), strict=True)
        return struct.pack("Q14q", self.address, self.element_bytes, MAX_RANK, *lengths, *strides)

    def overlaps(self, other: "Strided") -> bool:
        a, b = self.packed(), other.packed()
        return bool(a and b and _library().tensorc_arrays_overlap(a, b))

    def overlaps_itself(self) -> bool:
        a = self.packed()
        return bool(a and _library().tensorc_arrays_overlap(a, None))


def pack_strides(strides: Sequence[int]) -> bytes:
    """As a tsr_plane has them, where 0 would mean dense."""
    padding = [0] * (MAX_STRIDES - len(strides))
    return struct.pack("5q", *[stride or BROADCAST for stride in strides], *padding)


def _failure(outcome: int, message: bytes) -> Exception:
    kind = ArgumentError if outcome == ARGUMENTS_REFUSED else LaunchError
    return kind(message.decode(errors="replace"))


class Recording(NamedTuple):
    """A call without its stream and its addresses, which the launcher checks again each time."""

    launcher: "Launcher"  # which must outlive it
    workspace_bytes: int
    launch: Callable[[int, Sequence[int]], None]


class Launcher:
    """One kernel of a manifest, loaded into the current context. Threads may share it."""

    _handle = None

    def __init__(self, driver: ctypes.CDLL, manifest: dict[str, Any], ptx: bytes) -> None:
        library, message = _library(), Message()
        self.target: str = manifest["targets"][-1]["target"]
        text, self._free = json.dumps(manifest).encode(), library.tensorc_launcher_free
        self._handle = library.tensorc_launcher_open(driver._handle, text, ptx, message)
        if not self._handle:
            raise LaunchError(message.value.decode(errors="replace"))
        self._launch = library.tensorc_launcher_launch
        target = manifest["targets"][-1]
        self._has_scratch = any(v.get("scratch") for v in [target, *target.get("variants", ())])
        kinds = [argument["kind"] for argument in manifest["arguments"]]
        fields = {"extent": "q", "scalar": "8s", "pointer": f"Q{8 * MAX_STRIDES}s"}
        self._pack = struct.Struct("".join(f * kinds.count(k) for k, f in fields.items())).pack

    def __del__(self) -> None:
        if self._handle:
            self._free(self._handle)

    def arguments(
        self,
        extents: Sequence[int],
        scalars: Sequence[bytes],
        addresses: Sequence[int],
        strides: Sequence[bytes],
    ) -> bytes:
        planes = [field for plane in zip(addresses, strides, strict=True) for field in plane]
        return self._pack(*extents, *scalars, *planes)

    def workspace_bytes(self, arguments: bytes) -> int:
        message, size = Message(), 0
        if self._has_scratch:
            size = _library().tensorc_launcher_workspace(self._handle, arguments, message)
        if size < 0:
            raise ArgumentError(message.value.decode(errors="replace"))
        return size

    def launch(self, arguments: bytes, stream: int, allocate: Allocate) -> None:
        size, message = self.workspace_bytes(arguments), Message()
        workspace = allocate(size) if size else 0
        outcome = self._launch(self._handle, arguments, workspace, size, stream, message)
        if outcome:
            raise _failure(outcome, message.value)

    def recording(self, arguments: bytes, order: Sequence[int], count: int) -> Recording:
        """`order` says which of `count` addresses is each plane's. A workspace's comes after."""
        size = self.workspace_bytes(arguments)
        count += size > 0
        tail = struct.pack(f"{len(order)}q", *order) + arguments
        pack = struct.Struct(f"{4 + count}Q{len(tail)}s").pack
        handle, replay = self._handle, _library().tensorc_launcher_replay

        def launch(stream: int, addresses: Sequence[int]) -> None:
            outcome = replay(pack(handle, stream, count, size, *addresses, tail))
            if outcome:
                raise _failure(outcome, _library().tensorc_replay_message())

        return Recording(self, size, launch)
