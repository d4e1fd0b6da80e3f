"""One kernel of a source, built for each device on which it is called."""

import threading
import warnings
from typing import Any

from . import _driver
from ._compiler import Source
from ._errors import ArgumentError, CompileWarning
from ._launcher import Launcher, Request
from ._signature import Signature


class Program:
    def __init__(self, source: Source, manifest: dict[str, Any], target: str | None) -> None:
        self.source = source
        self.signature = Signature(manifest)
        self.stated_target = target
        self.simulated_target: str = manifest["targets"][0]["target"]
        # The same in every process, so PyTorch's caches of compiled graphs can hold it.
        self.identity = f"{self.signature.name}_{target or 'any'}_{source.digest[:16]}"
        self._builds: dict[str, tuple[dict[str, Any], bytes]] = {}
        self._lock = threading.Lock()

    def _build(self, target: str) -> tuple[dict[str, Any], bytes]:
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
                    built = self._build(device.target_for(self.stated_target))
                    device.loaded[self.identity] = Launcher(device, self.signature, *built)
        launcher: Launcher = device.loaded[self.identity]
        return launcher

    def _refusal(self, error: ArgumentError, extents: tuple[int, ...]) -> ArgumentError:
        known = zip(self.signature.extents, extents, strict=True)
        named = ", ".join(f"{name}={value}" for name, value in known)
        return ArgumentError(f"{self.signature.name}{f'<{named}>' if named else ''}: {error}")

    def launch(self, request: Request, ordinal: int, stream: int) -> None:
        """Queues the launches on a GPU, without waiting."""
        device = _driver.gpu(ordinal)
        try:
            with device:
                launcher = self._launcher(device)
                launcher.launch(launcher.prepare(request), request, stream)
        except ArgumentError as error:
            raise self._refusal(error, request.extents) from None

    def simulate(self, request: Request) -> None:
        with _driver.SIMULATOR_LOCK:
            device = _driver.simulator(self.simulated_target)
            try:
                with device:
                    launcher = self._launcher(device)
                    prepared = launcher.prepare(request)
                with device.mapping(list(zip(request.addresses, prepared.spans, strict=True))):
                    launcher.launch(prepared, request, 0)
            except ArgumentError as error:
                raise self._refusal(error, request.extents) from None


# By identity. Loading the same text again shares its modules and its op, neither of which is freed.
PROGRAMS: dict[str, Program] = {}
