"""`load`, and the callable that it gives."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._arguments import Call, bind, by_name, is_array, is_tensor
from ._compiler import Source
from ._driver import TARGETS
from ._errors import ArgumentError, CompileError, CompileWarning
from ._program import PROGRAMS, Program

if TYPE_CHECKING:
    import torch

Define = int | float | bool | str
PathName = str | os.PathLike[str]


class Kernel:
    """A kernel from `load`.

    Call it with the kernel's parameters, by position or by name. It returns the `mut` tensors, and
    allocates those that are left out, unless they are optional. Extents come from the shapes, or
    may be given by name.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._signature = program.signature

    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def op(self) -> "torch._ops.OpOverload":
        """The PyTorch custom op that calls go through. It takes planes, scalars, then extents."""
        from . import _torch

        return _torch.op_of(self._program)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or torch.compiler.is_compiling():
            return _run(*self._bind(args, kwargs))
        return self._eager(args, kwargs)

    @cached_property
    def _eager(self) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
        from ._replay import eager

        return eager(self._bind, _run)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Program, Call]:
        program = self._program
        try:
            given = by_name(self._signature, args, kwargs)
            absent = tuple([name for name in self._signature.optional if given.get(name) is None])
            if absent:
                program = PROGRAMS[_without(program.identity, absent)]
            return program, bind(program.signature, given)
        except ArgumentError as error:
            # torch.compile cannot trace a `from`.
            raise ArgumentError(f"{self._signature.name}: {error}")  # noqa: B904

    def __repr__(self) -> str:
        return f"<tensorc.Kernel {self._signature}>"

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._program.source
        target = self._program.stated_target
        return _load, (source.path, self.name, target, source.options, source.tunings)


def _run(program: Program, call: Call) -> Any:
    arrays = [plane for plane in call.planes if is_array(plane)]
    tensors = [array for array in arrays if is_tensor(array)]
    if tensors and len(tensors) < len(arrays):
        name = program.signature.name
        raise ArgumentError(f"{name}: it cannot mix PyTorch tensors and NumPy arrays")
    # Neither library is imported until it is used.
    if tensors:
        from . import _torch

        return _torch.run(program, call, tensors[0])
    from . import _numpy

    return _numpy.run(program, call)


def _without(identity: str, absent: tuple[str, ...]) -> str:
    """The identity of the same kernel, built without some of its optional parameters."""
    program = PROGRAMS[identity]
    if absent not in program.without:
        source, target = program.source, program.stated_target
        source.require_unchanged()
        if source.tunings:
            names = ", ".join(f"'{name}': 'none'" for name in absent)
            raise ArgumentError(
                f"a tuning is for one set of parameters: tune and load with {names}"
            )
        options = (*source.options, *[f"-D{name}=none" for name in absent])
        kernel = _load(source.path, program.signature.name, target, options, ())
        program.without[absent] = kernel._program.identity
    return program.without[absent]


# As torch.compiler.assume_constant_result would: torch.compile calls it, and does not trace it.
_without._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _load(
    path: Path,
    kernel: str | None,
    target: str | None,
    options: tuple[str, ...],
    tunings: tuple[Path, ...],
) -> Kernel:
    if target is not None and target not in TARGETS:
        raise CompileError(f"the target must be one of {', '.join(TARGETS)}, not {target}")
    source = Source(path, options, tunings, target, kernel)
    if len(source.kernels) != 1:
        names = ", ".join(manifest["name"] for manifest in source.kernels)
        raise CompileError(f"{path} has the kernels {names}: name one, as the second argument")
    if source.warnings:
        warnings.warn(source.warnings, CompileWarning, stacklevel=3)
    program = Program(source, source.kernels[0], target)
    program = PROGRAMS.setdefault(program.identity, program)
    program.source = source  # the same text, whose earlier copy may be gone
    loaded = Kernel(program)
    if sys.modules.get("torch"):  # torch.compile cannot define an op while it traces
        _ = loaded.op
    return loaded


def load(
    path: PathName,
    kernel: str | None = None,
    *,
    target: str | None = None,
    defines: Mapping[str, Define] | None = None,
    aligned: bool = False,
    tuning: PathName | Iterable[PathName] = (),
) -> Kernel:
    """Checks a .tsr file, and returns its kernel. Code is generated at the first call on a device.

    Args:
        path: The file, or one of the standard library's, such as "std.attention".
        kernel: Which kernel, if the file has several.
        target: Such as "sm_90a". Without it each GPU gets the newest target that it runs, and the
            simulator gets the file's own.
        defines: Values for consts, types and extents, as `-D` gives them.
        aligned: Promises aligned inputs, and drops the general entry.
        tuning: A result of `tensorc tune`, or one for each of several targets. A device of another
            target runs the kernel untuned.

    Raises:
        CompileError: The compiler refused the file or the options.
    """
    options = ["--aligned"] if aligned else []
    for name, value in sorted((defines or {}).items()):
        options.append(f"-D{name}={str(value).lower() if isinstance(value, bool) else value}")
    files = [tuning] if isinstance(tuning, str | os.PathLike) else tuning
    tunings = tuple(Path(file).absolute() for file in files)
    is_standard = isinstance(path, str) and re.fullmatch(r"std\.(?!tsr$)\w+", path, re.ASCII)
    return _load(
        Path(path) if is_standard else Path(path).absolute(),
        kernel,
        target,
        tuple(options),
        tunings,
    )
