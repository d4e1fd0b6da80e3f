"""One kernel of a source, built for each device on which it is called."""

import functools
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from . import _driver
from ._compiler import Source
from ._errors import ArgumentError, CompileWarning
from ._formats import scalar_bytes
from ._launcher import Allocate, Launcher, Recording, pack_strides
from ._layout import Layout, Rows, check_unsigned, rows_of
from ._signature import Signature

REMEMBERED_SHAPES = 1024


class Request(NamedTuple):
    """One call, in the signature's order."""

    addresses: list[int]
    layouts: tuple[Layout, ...]
    scalars: Sequence[Any]
    extents: tuple[int, ...]


class Placed(NamedTuple):
    """What the layouts and extents of a call settle, for each plane."""

    rows: list[Rows]
    strides: list[bytes]


class Program:
    def __init__(self, source: Source, manifest: dict[str, Any], target: str | None) -> None:
        self.source = source
        self.signature = Signature(manifest)
        self.stated_target = target
        self.simulated_target: str = manifest["targets"][0]["target"]
        # The same in every process, so PyTorch's caches of compiled graphs can hold it.
        self.identity = f"{self.signature.name}_{target or 'any'}_{source.digest[:16]}"
        self.without: dict[tuple[str, ...], str] = {}  # identities, by the parameters left out
        self._builds: dict[str, tuple[dict[str, Any], bytes]] = {}
        self.companions: Sequence[Program] = ()  # built side by side with it, as all will be needed
        self._lock, self._building = threading.Lock(), threading.Lock()
        self._placed = functools.lru_cache(REMEMBERED_SHAPES)(self._place)

    def _build(self, target: str) -> tuple[dict[str, Any], bytes]:
        with self._building:
            if target not in self._builds:
                manifest, ptx, messages = self.source.build(self.signature.name, target)
                if messages:
                    warnings.warn(messages, CompileWarning, stacklevel=1)
                self._builds[target] = manifest, ptx
        return self._builds[target]

    def _launcher(self, device: _driver.Device) -> Launcher:
        if self.identity not in device.loaded:
            with self._lock:
                if self.identity not in device.loaded:
                    target = device.target_for(self.stated_target)
                    if self.companions and target not in self._builds:
                        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                            for companion in self.companions:  # its own call reports a failure
                                pool.submit(companion._build, target)
                    built = self._build(target)
                    with device:
                        device.loaded[self.identity] = Launcher(device.library, *built)
        return device.loaded[self.identity]

    def _place(self, layouts: tuple[Layout, ...], extents: tuple[int, ...]) -> Placed:
        signature = self.signature
        rows = [
            rows_of(plane, signature.shape_of(plane, extents), layout)
            for plane, layout in zip(signature.planes, layouts, strict=True)
        ]
        return Placed(rows, [pack_strides(each.strides) for each in rows])

    def refusal(self, error: ArgumentError, extents: Sequence[int]) -> ArgumentError:
        known = zip(self.signature.extents, extents, strict=True)
        named = ", ".join(f"{name}={value}" for name, value in known)
        return ArgumentError(f"{self.signature.name}{f'<{named}>' if named else ''}: {error}")

    def _record(self, device: _driver.Device, request: Request, order: Sequence[int]) -> Recording:
        strides = self._placed(request.layouts, request.extents).strides
        given = zip(self.signature.scalars, request.scalars, strict=True)
        scalars = [scalar_bytes(scalar.name, scalar.type, value) for scalar, value in given]
        return self._launcher(device).record(request.extents, scalars, order, strides)

    def _launch(
        self, device: _driver.Device, request: Request, stream: int, allocate: Allocate
    ) -> None:
        recording = self._record(device, request, range(len(request.addresses)))
        recording.launch(stream, request.addresses, allocate)

    def record(self, request: Request, ordinal: int) -> Recording:
        """Each of the request's addresses is the number of one that a replay gives."""
        return self._record(_driver.gpu(ordinal), request, request.addresses)

    def launch(self, request: Request, ordinal: int, stream: int, allocate: Allocate) -> None:
        """Queues the launches on a GPU, without waiting."""
        self._launch(_driver.gpu(ordinal), request, stream, allocate)

    def simulate(self, request: Request, watched: Mapping[int, int] | None = None) -> None:
        """`watched` is as for `Simulator.mapping`."""
        rows = self._placed(request.layouts, request.extents).rows
        spans = []
        for plane, address, each in zip(
            self.signature.planes, request.addresses, rows, strict=True
        ):
            spans.append((address, each.span()))
            if plane.is_unsigned and not plane.is_mut:
                check_unsigned(plane, address, each)
        with _driver.SIMULATOR_LOCK:
            device = _driver.simulator(self.simulated_target)
            with device.mapping(spans, watched or {}) as allocate:
                self._launch(device, request, 0, allocate)


# By identity. Loading the same text again shares its modules and its op, neither of which is freed.
PROGRAMS: dict[str, Program] = {}
