"""Views, generic functions, reshapes, scans and debugging mean what NumPy says they do.

Each kernel runs on the reference evaluator and, compiled, in the simulator. The inputs are small
whole numbers, so every result is exact.
"""

import numpy as np
import pytest
from driver import Folder

LENGTHS = {"B": 3, "M": 21, "N": 80, "K": 40, "D": 32}
LENGTHS |= {"2*N": 160, "N/2": 40, "N/4": 20, "N/16": 5, "D/2": 16}
PREAMBLE = """
const D = 32;
fn dot<X, W>(x: X, w: W, m: Window, n: Window, depth: i32) -> Tensor<f32, [m, n]> {
    var acc: Tensor<f32, [m, n]> = 0;
    for k in dim(w, -1) by depth {
        acc += x[m, k] @ w[n, k].T;
    }
    return acc;
}
fn copy<X, Y>(x: X, y: mut Y, rows: i32) {
    grid r in dim(x, 0) by rows, c in dim(x, 1) by 2 * rows {
        y[r, c] = x[r, c];
    }
}
fn best<R, C>(x: Tensor<f32, [R, C]>) {
    return (max(x, over: C), argmax(x, over: C));
}
"""


def tiles(body, clauses=""):
    return f"grid m in M by 8, n in N by 32 {clauses} {{ {body} }}"


def rows(body):
    return f"grid m in M by 8 {{ {body} }}"


def pairs(a, b):
    return np.stack([a, b], -1).reshape(len(a), -1)


def by_steps(function, a):
    return np.hstack([function(a[:, start : start + 32]) for start in range(0, a.shape[1], 32)])


def swap_pairs(format_name):
    cast = f"a[m, n] as {format_name}"
    return tiles(f"let (e, o) = split({cast}, over: n); y[m, n] = join(o, e, into: n) as f32;")


# The shapes of the inputs a, b and of the output y, the kernel's body, and its meaning.
CASES = {
    "transposed view": ("N,M 1 M,N", tiles("let t = a.T; y[m, n] = t[m, n];"), lambda a, b: a.T),
    "store to a view": ("M,N 1 N,M", tiles("y.T[m, n] = a[m, n];"), lambda a, b: a.T),
    "unnamed view": (
        "8,8 8,8 8,8",
        "grid i in 1 { y.T[:, :] = a.T[:, :] @ b[:, :]; }",
        lambda a, b: (a.T @ b).T,
    ),
    "leading index": (
        "B,M,K B,N,K B,M,N",
        "grid e in B, m in M by 16, n in N by 32 { y[e][m, n] = dot(a[e], b[2 - e], m, n, 16); }",
        lambda a, b: a @ b[::-1].transpose(0, 2, 1),
    ),
    "view of a view": ("B,N,M 1 N", "y = a[1].T[4];", lambda a, b: a[1, :, 4]),
    "index read once": (
        "B,M 1 M",
        rows("var i = 1; let row = a[i]; i = 2; y[m] = row[m];"),
        lambda a, b: a[1],
    ),
    "grid in a function": ("N,M 1 M,N", "copy(a.T, y, 8);", lambda a, b: a.T),
    "gated halves": (
        "M,2*N 1 M,N",
        "grid m in M by 8, n in 2 * N by 64 {"
        "let (g, u) = split(a[m, n], over: n); y[m, n / 2] = g * u - g; }",
        lambda a, b: a[:, ::2] * a[:, 1::2] - a[:, ::2],
    ),
    "join": (
        "M,N/2 M,N/2 M,N",
        tiles("y[m, n] = join(a[m, n / 2], b[m, n / 2], into: n);"),
        pairs,
    ),
    "join of numbers": (
        "M,N 1 M,N",
        tiles("y[m, n] = a[m, n] * join(1.0, -1, into: n);"),
        lambda a, b: pairs(a[:, ::2], -a[:, 1::2]),
    ),
    **{
        f"split {name}": ("M,N 1 M,N", swap_pairs(name), lambda a, b: pairs(a[:, 1::2], a[:, ::2]))
        for name in ("bf16", "i8", "i64", "f64")
    },
    "split bool": ("M,N 1 M,N", swap_pairs("bool"), lambda a, b: pairs(a[:, 1::2], a[:, ::2]) != 0),
    "split twice": (
        "M,N 1 M,N/4",
        tiles(
            "let (e, o) = split(a[m, n], over: n); let (p, q) = split(o, over: n / 2);"
            "y[m, n / 4] = q + index(n / 2 / 2) as f32;"
        ),
        lambda a, b: a[:, 3::4] + np.arange(20),
    ),
    "halves": (
        "M,D M,D/2 M,D",
        rows("let (l, h) = halves(a[m, :], over: D); y[m, :] = concat(-h, l * b[m, :], into: D);"),
        lambda a, b: np.hstack([-a[:, 16:], a[:, :16] * b]),
    ),
    "group maxima": (
        "M,N 1 M,N/16",
        tiles("y[m, n / 16] = max(reshape(a[m, n], from: n, to: [n / 16, 16]), over: 16);"),
        lambda a, b: a.reshape(21, 5, 16).max(-1),
    ),
    "split and merge": (
        "N,M 1 M,N",
        tiles(
            "let g = reshape(a[n, m], from: n, to: [n / 4, 4]);"
            "y[m, n] = reshape(g - sum(g, over: 4), from: [n / 4, 4], to: n);"
        ),
        lambda a, b: a.T - a.T.reshape(21, 20, 4).sum(-1).repeat(4, 1),
    ),
    "equal parts": (
        "M,64 1 M,64",
        rows("y[m, :] = reshape(reshape(a[m, :], from: 64, to: [8, 8]).T, from: [8, 8], to: 64);"),
        lambda a, b: a.reshape(21, 8, 8).transpose(0, 2, 1).reshape(21, 64),
    ),
    "argmax": (
        "M,D 1 M",
        rows("let (top, at) = best(a[m, :]); y[m] = 100 * top + at as f32;"),
        lambda a, b: 100 * a.max(1) + a.argmax(1),
    ),
    "argmin of a window": (
        "M,N 1 M",
        rows("for n in 37..N by 64 { y[m] = argmin(a[m, n] as i32 + 9, over: n) as f32; }"),
        lambda a, b: 37 + a[:, 37:].argmin(1),
    ),
    "cumsum": (
        "M,N 1 M,N",
        tiles("y[m, n] = cumsum(a[m, n] as bf16, over: n) as f32;"),
        lambda a, b: by_steps(lambda step: step.cumsum(1), a),
    ),
    "cumsum down": (
        "M,N 1 M,N",
        "grid n in N by 16 { for m in M by 32 { y[m, n] = cumsum(a[m, n], over: m); } }",
        lambda a, b: a.cumsum(0),
    ),
    "order": ("M,N 1 M,N", tiles("y[m, n] += a[m, n];", "with (order: 2)"), lambda a, b: a),
    "persistent": (
        "M,N 1 M,N",
        tiles("y[m, n] += a[m, n];", "with (persistent: true, order: 2)"),
        lambda a, b: a,
    ),
}


@pytest.mark.parametrize("where", [["--on", "reference"], ["--verify"]], ids=["reference", "sim"])
@pytest.mark.parametrize("name", CASES)
def test_equals_numpy(tmp_path, name, where):
    shapes, body, meaning = CASES[name]
    folder = Folder(tmp_path)
    a, b, y = shapes.split()
    random = np.random.default_rng(1)
    inputs = []
    for parameter, shape in (("a", a), ("b", b)):
        lengths = [LENGTHS.get(length) or int(length) for length in shape.split(",")]
        inputs.append(random.integers(-3, 4, lengths).astype(np.float32))
        np.save(folder / f"{parameter}.npy", inputs[-1])
    extents = [extent for extent in "BMNK" if extent in shapes]
    (folder / "k.tsr").write_text(
        f"{PREAMBLE} kernel k<{', '.join(extents)}>("
        f"a: Tensor<f32, [{a}]>, b: Tensor<f32, [{b}]>, y: mut Tensor<f32, [{y}]>)"
        f"{' where N % 16 == 0' if 'N' in extents else ''} {{ {body} }}"
    )
    flags = ["--in", "a=a.npy", "--in", "b=b.npy", "--out", "y=y.npy"]
    if name == "join":
        flags += ["-D", "N=80"]
    folder.tensorc("run", "k.tsr", *flags, *where)
    np.testing.assert_array_equal(np.load(folder / "y.npy"), meaning(*inputs))


def run_on_rows(folder, body, rows_of_x, where, status=0):
    np.save(folder / "x.npy", np.array(rows_of_x, np.float32))
    (folder / "k.tsr").write_text(
        "kernel k<M, N>(x: Tensor<f32, [M, N]>, y: mut Tensor<i32, [M]>) {\n"
        f"grid m in M by 2 {{ for n in N by 4 {{\n{body}\n}} }} }}",
        encoding="utf-8",
    )
    arguments = ["run", "k.tsr", "--in", "x=x.npy", "--out", "y=y.npy", "--on", where]
    return folder.tensorc(*arguments, status=status)


@pytest.mark.parametrize("where", ["reference", "sim"])
class TestOnBoth:
    def test_argmax_skips_nan(self, tmp_path, where):
        x = [[np.nan, 1, 1], [np.nan] * 3, [-np.inf] * 3]
        run_on_rows(Folder(tmp_path), "y[m] = argmax(x[m, n], over: n);", x, where)
        assert np.load(tmp_path / "y.npy").tolist() == [1, 0, 0]

    def test_print_shows_each_live_element_once(self, tmp_path, where):
        body = r"""print("é 100%d \"a\"\t\\"); print("x", x[m, n].T); print(m.start);
                   print("big", -1 as u64); print("is", x[m, 0] > 1);"""
        done = run_on_rows(Folder(tmp_path), body, [[0.1], [2], [-np.inf]], where)
        each_block = ['é 100%d "a"\t\\', f"big = {2**64 - 1}"]
        wanted = ["x[0, 0] = 0.100000001", "x[0, 1] = 2", "x[0, 2] = -inf", *each_block * 2]
        wanted += ["m.start = 0", "m.start = 2", "is[0] = 0", "is[1] = 1", "is[2] = 0"]
        assert sorted(done.stdout.splitlines()[:-1]) == sorted(wanted)

    def test_assert_ignores_dead_positions(self, tmp_path, where):
        run_on_rows(Folder(tmp_path), "assert(x[m, n] > 0);", [[1]] * 3, where)

    @pytest.mark.parametrize(
        ("arguments", "text"), [("x[m, n]\n  > 0", "x[m, n] > 0"), ('x[m, n] > 0, "5%s"', "5%s")]
    )
    def test_a_failed_assert_names_its_line(self, tmp_path, where, arguments, text):
        body = f'print("before"); assert({arguments});'
        done = run_on_rows(Folder(tmp_path), body, [[1, 0]], where, status=1)
        assert f"k.tsr:3: assertion failed: {text}" in done.stderr
        assert done.stdout == "before\n"
        assert not (tmp_path / "y.npy").exists()


def test_the_reference_refuses_an_uneven_split(tmp_path):
    body = "let (e, o) = split(x[m, n], over: n);"
    done = run_on_rows(Folder(tmp_path), body, [[1, 2, 3]], "reference", status=1)
    assert "k.tsr:3: a step of this window does not divide evenly" in done.stderr
