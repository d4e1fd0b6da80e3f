"""Launches a kernel as docs/manifest.md says, on a GPU or on the simulator.

All that shapes, strides and alignments settle is worked out once, as a `Prepared`. A later call
like it only fills in addresses and scalars.
"""

import ctypes
import functools
import math
import struct
import threading
from collections.abc import Sequence
from ctypes import byref, c_uint, c_uint64, c_void_p
from typing import Any, NamedTuple

from ._cuda import MAP_BYTES, launch_config
from ._driver import CU_TENSOR_MAP_L2_PROMOTION_L2_128B, Device
from ._errors import ArgumentError
from ._formats import scalar_bytes
from ._formulas import evaluate, look_up
from ._layout import Layout, Rows, rows_of
from ._signature import Signature, ceil_div

SLOT_BYTES = 8
MAX_BLOCKS = 2**31 - 1
MAX_ALIGNMENT = 32
REMEMBERED_SHAPES = 1024
MAP_ELEMENT_STRIDES = (c_uint * 5)(1, 1, 1, 1, 1)

Item = dict[str, Any]  # an object of the manifest


class Request(NamedTuple):
    """One call, in the signature's order."""

    addresses: list[int]
    layouts: tuple[Layout, ...]
    scalars: Sequence[Any]
    extents: tuple[int, ...]


class Placed(NamedTuple):
    """A plane of one call."""

    number: int
    rows: Rows
    misalignment: int


def _map_dimensions(tensor_map: Item, rows: Rows) -> list[int]:
    bits = tensor_map["element_bits"]
    row = rows.row_entries if bits < 8 else ceil_div(rows.row_bytes, bits // 8)
    return [row, *reversed(rows.counts)]


def _map_obstacle(tensor_map: Item, placed: Placed) -> str | None:
    rows, name = placed.rows, tensor_map["plane"]
    multiple = 32 if tensor_map["element_bits"] < 8 else 16
    if any(number % multiple for number in (placed.misalignment, *rows.strides)):
        return f"the address and strides of '{name}' must be multiples of {multiple} bytes"
    if tensor_map["element_bits"] < 8 and rows.row_entries % 128:
        return f"the rows of '{name}' must be a multiple of 128 long"
    if max(rows.strides, default=0) >= 2**40 or max(_map_dimensions(tensor_map, rows)) > 2**32:
        return f"'{name}' is too large for a tensor map"
    if rows.may_overlap():
        return f"the rows of '{name}' must not overlap"
    return None


class Step:
    """One launch of an entry, with room for its tensor maps."""

    def __init__(
        self, function: c_void_p, entry: Item, slots: Sequence[int], planes: dict[str, Placed]
    ) -> None:
        self.function = function
        block = (entry["threads"], 1, 1)
        self.config = launch_config((1, 1, 1), block, entry["shared_bytes"], entry["cluster"])
        count = len(entry["tensor_maps"])
        self.room = ctypes.create_string_buffer((count + 1) * MAP_BYTES)
        first = ceil_div(ctypes.addressof(self.room), MAP_BYTES) * MAP_BYTES
        homes = [first + i * MAP_BYTES for i in range(count)]
        self.parameters = (c_void_p * (len(slots) + count))(*slots, *homes)
        self.maps = [
            self._encoding(home, tensor_map, planes[tensor_map["plane"]])
            for home, tensor_map in zip(homes, entry["tensor_maps"], strict=True)
            if planes[tensor_map["plane"]].rows.span()
        ]

    @staticmethod
    def _encoding(home: int, tensor_map: Item, placed: Placed) -> tuple[Any, int, Any]:
        """The arguments of cuTensorMapEncodeTiled before and after the plane's address."""
        before = (c_void_p(home), tensor_map["data_type"], len(tensor_map["box"]))
        after = (
            (c_uint64 * 5)(*_map_dimensions(tensor_map, placed.rows)),
            (c_uint64 * 4)(*reversed(placed.rows.strides)),
            (c_uint * 5)(*tensor_map["box"]),
            MAP_ELEMENT_STRIDES,
            0,  # not interleaved
            tensor_map["swizzle"],
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            0,  # filled with zeros
        )
        return before, placed.number, after

    def launch(self, device: Device, addresses: Sequence[int], stream: int) -> None:
        for before, plane, after in self.maps:
            device.call("cuTensorMapEncodeTiled", *before, c_void_p(addresses[plane]), *after)
        self.config.hStream = stream
        device.call("cuLaunchKernelEx", byref(self.config), self.function, self.parameters, None)


class Prepared(NamedTuple):
    spans: list[int]  # of each plane
    solid_bytes: list[int]
    arguments: ctypes.Array[c_uint64]  # a slot for each
    steps: list[Step]


class Launcher:
    """One kernel on one device. The device's context must be current."""

    def __init__(self, device: Device, signature: Signature, manifest: Item, ptx: bytes) -> None:
        self.device = device
        self.signature = signature
        self.manifest = manifest
        (target,) = manifest["targets"]
        self.variants: list[Item] = [*target["variants"], target]
        self.module = device.load_module(ptx)
        self.functions: dict[str, c_void_p] = {}
        kinds = [argument["kind"] for argument in manifest["arguments"]]
        self.pointer_slots = [i for i, kind in enumerate(kinds) if kind == "pointer"]
        self.scalar_slots = [i for i, kind in enumerate(kinds) if kind == "scalar"]
        self.sizing = self._scalars_that_size_grids()
        self.lock = threading.Lock()  # calls share a Prepared's buffers
        self._remembered = functools.lru_cache(REMEMBERED_SHAPES)(self._prepare)

    def _scalars_that_size_grids(self) -> list[int]:
        used = {value for f in self.signature.formulas.values() for value in f.operands}
        for launch in [launch for variant in self.variants for launch in variant["launches"]]:
            used |= {window[side] for window in launch["grid"] for side in ("begin", "end")}
        return [i for i, scalar in enumerate(self.signature.scalars) if scalar.name in used]

    def prepare(self, request: Request) -> Prepared:
        misalignments = tuple([address % MAX_ALIGNMENT for address in request.addresses])
        sizing = tuple([request.scalars[i] for i in self.sizing])
        prepared = self._remembered(request.layouts, misalignments, request.extents, sizing)
        self._check_aliases(request.addresses, prepared)
        return prepared

    def launch(self, prepared: Prepared, request: Request, stream: int) -> None:
        scalars = zip(self.scalar_slots, self.signature.scalars, request.scalars, strict=True)
        with self.lock:
            for slot, address in zip(self.pointer_slots, request.addresses, strict=True):
                prepared.arguments[slot] = address
            for slot, scalar, value in scalars:
                encoded = scalar_bytes(scalar.name, scalar.type, value)
                struct.pack_into("8s", prepared.arguments, slot * SLOT_BYTES, encoded)
            for step in prepared.steps:
                step.launch(self.device, request.addresses, stream)

    def _check_aliases(self, addresses: Sequence[int], prepared: Prepared) -> None:
        """Planes may lie in each other's gaps, so only what is solid counts."""
        planes, sizes = self.signature.planes, prepared.solid_bytes
        for i in self.signature.written:
            for j, address in enumerate(addresses):
                if i != j and -sizes[j] < address - addresses[i] < sizes[i] and sizes[i] * sizes[j]:
                    name, other = planes[i].name, planes[j].name
                    raise ArgumentError(f"'{name}' is written, so it must not overlap '{other}'")

    def _values(self, extents: tuple[int, ...], sizing: tuple[int, ...]) -> dict[str, int]:
        scalars = [self.signature.scalars[i].name for i in self.sizing]
        inputs = zip([*self.signature.extents, *scalars], [*extents, *sizing], strict=True)
        known = evaluate(self.signature.formulas, dict(inputs))
        for rule in self.manifest["preconditions"]:
            value = look_up(rule["value"], known)
            if not rule["minimum"] <= value <= rule["maximum"] or value % rule["multiple_of"]:
                raise ArgumentError(f"{rule['text']}, and is {value}")
        return known

    def _prepare(
        self,
        layouts: tuple[Layout, ...],
        misalignments: tuple[int, ...],
        extents: tuple[int, ...],
        sizing: tuple[int, ...],
    ) -> Prepared:
        known = self._values(extents, sizing)
        planes = {}
        for i, plane in enumerate(self.signature.planes):
            rows = rows_of(plane, [look_up(v, known) for v in plane.tensor_shape], layouts[i])
            misalignment = misalignments[i] if rows.span() else 0
            if misalignment % max(plane.bits // 8, 1):
                raise ArgumentError(f"'{plane.name}' is not aligned to its elements' size")
            planes[plane.name] = Placed(i, rows, misalignment)
        values = [_argument(item, planes, known) for item in self.manifest["arguments"]]
        arguments = (c_uint64 * len(values))(*values)
        slots = [ctypes.addressof(arguments) + i * SLOT_BYTES for i in range(len(values))]
        steps = []
        tuned = (v for v in self.variants[:-1] if known[v["extent"]] <= v["maximum"])
        variant = next(tuned, self.variants[-1])
        for launch in variant["launches"]:
            counts = [_count_steps(window, known) for window in launch["grid"]]
            if 0 not in counts:
                entry = self._choose_entry(variant, launch, values, planes)
                steps.append(Step(self._function(entry), entry, slots, planes))
                self._size_grid(steps[-1], entry, counts)
        spans = [placed.rows.span() for placed in planes.values()]
        return Prepared(spans, [p.rows.solid_bytes() for p in planes.values()], arguments, steps)

    def _choose_entry(
        self, variant: Item, launch: Item, values: list[int], planes: dict[str, Placed]
    ) -> Item:
        obstacles: list[str | None] = []
        for argument, value in zip(self.manifest["arguments"], values, strict=True):
            alignment = variant["fast_alignments"].get(argument["name"], 1)
            if value % alignment:
                obstacles.append(f"'{argument['name']}' must be a multiple of {alignment} bytes")
        maps = [(item, planes[item["plane"]]) for item in launch["fast"]["tensor_maps"]]
        obstacles += [_map_obstacle(item, placed) for item, placed in maps if placed.rows.span()]
        obstacle = next(filter(None, obstacles), None)
        has_empty_map = any(not placed.rows.span() for _, placed in maps)
        if obstacle and not launch["general"]:
            raise ArgumentError(f"{obstacle}, because the kernel has no general entry")
        entry: Item = (launch["general"] if obstacle or has_empty_map else None) or launch["fast"]
        return entry

    def _function(self, entry: Item) -> c_void_p:
        name, shared_bytes = entry["name"], entry["shared_bytes"]
        if name not in self.functions:
            self.functions[name] = self.device.load_function(self.module, name, shared_bytes)
        return self.functions[name]

    def _size_grid(self, step: Step, entry: Item, counts: list[int]) -> None:
        cluster = entry["cluster"]
        if cluster > 1:
            counts[-2] = ceil_div(counts[-2], cluster) * cluster
        blocks = math.prod(counts)
        if blocks > MAX_BLOCKS:
            raise ArgumentError(f"a grid has {blocks:,} blocks, and a launch allows {MAX_BLOCKS:,}")
        step.config.grid[0] = blocks
        if entry["persistent"]:
            resident = self.device.resident_blocks(step.function, step.config, cluster)
            step.config.grid[0] = min(blocks, resident)


def _argument(item: Item, planes: dict[str, Placed], known: dict[str, int]) -> int:
    """Of a pointer only the low bits are known, and of a scalar nothing."""
    if item["kind"] == "pointer":
        return planes[item["plane"]].misalignment
    if item["kind"] == "stride":
        return int(planes[item["plane"]].rows.strides[item["dimension"]])
    return known[item["name"]] if item["kind"] == "extent" else 0


def _count_steps(window: Item, known: dict[str, int]) -> int:
    length = look_up(window["end"], known) - look_up(window["begin"], known)
    return max(ceil_div(length, window["length"]), 0)
