"""The targets and formats, as the manual lists them."""

TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a"]
LAYOUTS = ["dense", "aligned", "offset"]

FLOATS = ["f16", "bf16", "f32", "f64"]
INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
COMPUTATIONAL = [*FLOATS, *INTEGERS, "bool"]
FP8 = ["f8e4m3", "f8e5m2"]
NARROW_FLOATS = [*FP8, "f6e3m2", "f6e2m3", "f4e2m1"]
NARROW_INTEGERS = ["i4", "u4", "i2", "u2"]
STORAGE = [*NARROW_FLOATS, *NARROW_INTEGERS]
DATA = [*NARROW_FLOATS, "i8", "u8", *NARROW_INTEGERS]
SCALES = ["f32", "f16", "bf16", "f8e4m3", "f8e8m0"]


def bits(name: str) -> int:
    return 8 if name == "bool" else int(name.lstrip("bfiu").split("e")[0])


def is_integer(name: str) -> bool:
    return name[0] in "iu"
