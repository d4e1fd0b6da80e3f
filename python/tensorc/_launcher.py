"""Calls the C launcher, which every generated header also carries; see src/binding/launcher.c."""

import ctypes
import json
import struct
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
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
        ("tensorc_record", c_void_p, [c_void_p, c_char_p]),
        ("tensorc_recording_workspace", c_size_t, [c_void_p]),
        ("tensorc_recording_free", None, [c_void_p]),
        ("tensorc_replay", c_int, None),  # it takes bytes, which are passed soonest untyped
        ("tensorc_launch_message", c_char_p, []),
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


def failure(outcome: int) -> Exception:
    kind = ArgumentError if outcome == ARGUMENTS_REFUSED else LaunchError
    return kind(_library().tensorc_launch_message().decode(errors="replace"))


class Recording:
    """A call without its stream and its `count` addresses, which each launch checks anew.

    If it has a workspace, the address of that follows the others.
    """

    handle = None

    def __init__(self, launcher: "Launcher", arguments: bytes, count: int) -> None:
        library = _library()
        self._launcher, self._free = launcher, library.tensorc_recording_free
        self.handle = library.tensorc_record(launcher.handle, arguments)
        if not self.handle:
            raise failure(ARGUMENTS_REFUSED)
        self.workspace_bytes: int = library.tensorc_recording_workspace(self.handle)
        self.count = count + (self.workspace_bytes > 0)
        self.pack, self.replay = struct.Struct(f"{3 + self.count}Q").pack, library.tensorc_replay

    def __del__(self) -> None:
        if self.handle:
            self._free(self.handle)

    def launch(self, stream: int, addresses: Sequence[int], allocate: Allocate) -> None:
        workspace = [allocate(self.workspace_bytes)] if self.workspace_bytes else []
        if outcome := self.replay(
            self.pack(self.handle, stream, self.count, *addresses, *workspace)
        ):
            raise failure(outcome)


class Launcher:
    """One kernel of a manifest, loaded into the current context. Threads may share it."""

    handle = None

    def __init__(self, driver: ctypes.CDLL, manifest: dict[str, Any], ptx: bytes) -> None:
        library, message = _library(), Message()
        self.target: str = manifest["targets"][-1]["target"]
        text, self._free = json.dumps(manifest).encode(), library.tensorc_launcher_free
        self.handle = library.tensorc_launcher_open(driver._handle, text, ptx, message)
        if not self.handle:
            raise LaunchError(message.value.decode(errors="replace"))
        kinds = [argument["kind"] for argument in manifest["arguments"]]
        fields = {"extent": "q", "scalar": "8s", "pointer": f"Q{8 * MAX_STRIDES}s"}
        self._pack = struct.Struct("".join(f * kinds.count(k) for k, f in fields.items())).pack

    def __del__(self) -> None:
        if self.handle:
            self._free(self.handle)

    def record(
        self,
        extents: Sequence[int],
        scalars: Sequence[bytes],
        order: Sequence[int],
        strides: Sequence[bytes],
    ) -> Recording:
        """`order` says which of a launch's addresses is each plane's."""
        planes = [field for plane in zip(order, strides, strict=True) for field in plane]
        return Recording(self, self._pack(*extents, *scalars, *planes), len(order))
