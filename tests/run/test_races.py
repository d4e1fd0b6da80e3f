"""Races that a kernel and the reference could lose in the same way, and their harmless twins."""

import re

import numpy as np
import pytest

KERNEL = """\
kernel k<M, N>(i: Tensor<i32, [M]>, x: Tensor<f32, [M]>, y: mut Tensor<f32, [N]>) {{
    {}
}}
"""
REPEATED = np.arange(128) % 4
FAR_APART = np.concatenate([np.arange(128), [0]])
TILE = "grid m in M by 128 {{ {} }}".format
STEPS = "grid m in M by 32 with (persistent: true) {{ {} }}".format
LOOP = "grid g in 0..1 {{ for m in M by 32 {{ {} }} }}".format


def command(folder, body, indices):
    (folder / "k.tsr").write_text(KERNEL.format(body))
    np.save(folder / "i.npy", np.asarray(indices, np.int32))
    return ["run", "k.tsr", "--in=i=i.npy", "--random", "--extent=N=130", "--out=y=y.npy"]


@pytest.mark.parametrize(
    ("body", "indices", "cause"),
    [
        (TILE("y[i[m]] += 1;"), REPEATED, "update y[0], so all but one"),
        (TILE("y[i[m]] *= 2;"), REPEATED, "update y[0]"),
        (TILE("var v = y[i[m]]; v += 1; y[i[m]] = v;"), REPEATED, "update y[0]"),
        (TILE("y[index(m) / 2] += 1;"), REPEATED, "update y[0]"),
        (TILE("y[i[m]] = x[m];"), [5, 5], "store different values to y[5]"),
        (LOOP("y[i[m]] += 1;"), REPEATED, "update y[0]"),
        # One block of the simulator takes both of these steps.
        (STEPS("y[i[m]] += 1;"), FAR_APART, "reads y[0], which another stores on line 2"),
        (STEPS("y[i[m]] = x[m];"), FAR_APART, "stores y[0], which another stores"),
        (STEPS("atomic y[i[m]] += y[i[m]];"), FAR_APART, "reads y[0], which another updates"),
    ],
)
@pytest.mark.parametrize("how", ["--verify", "--on=sim", "--on=reference"])
def test_a_lost_update_is_a_race(folder, body, indices, cause, how):
    done = folder.tensorc(*command(folder, body, indices), how, status=1)
    assert re.search(rf"k.tsr:2: race: .*{re.escape(cause)}.*\n  help: .*`atomic", done.stderr)
    assert "matches" not in done.stdout and not (folder / "y.npy").exists()


@pytest.mark.parametrize(
    ("body", "indices", "first"),
    [
        (TILE("atomic y[i[m]] += 1;"), REPEATED, 32),
        (TILE("y[i[m]] = 7;"), REPEATED, 7),
        (TILE("y[i[m]] += 1;"), np.arange(128)[::-1], 1),
        (TILE("y[i[m]] += 1;"), [0, -1, -1, 130, 130], 1),
        (LOOP("y[i[m]] += 1;"), np.arange(256) % 32, 8),  # a loop's steps have an order
        (LOOP("y[i[m]] = index(m) as f32;"), np.arange(256) % 32, 224),
        (STEPS("y[i[m]] = 7;"), FAR_APART, 7),
    ],
)
def test_what_has_one_meaning_runs(folder, body, indices, first):
    folder.tensorc(*command(folder, body, indices), "--in=y=0", "--verify")
    assert np.load(folder / "y.npy")[0] == first


QUANTIZE = """\
kernel k<M>(i: Tensor<i32, [M]>, x: Tensor<f32, [M, 64]>,
            y: mut Tensor<i8, [4, 64], Scale<f32, block: 64>>) {{
    grid m in M by 4 {{ for n in 64 by {} {{ y[i[m], n] = quantize(x[m, n]{}); }} }}
}}
"""


@pytest.mark.parametrize(
    ("length", "option", "rows", "cause"),
    [
        (64, "", [1, 1], "store different values to y.values[1, "),
        (32, ", scale: max(x[m, n], over: n)", [0, 1], "different values of y.scales[0, 0]"),
        (32, ", scale: 0.25", [0, 1], None),
    ],
)
def test_codes_keep_the_scale_that_they_were_made_for(folder, length, option, rows, cause):
    (folder / "k.tsr").write_text(QUANTIZE.format(length, option))
    np.save(folder / "i.npy", np.array(rows, np.int32))
    done = folder.tensorc("run", "k.tsr", "--in=i=i.npy", "--random", status=int(bool(cause)))
    assert (cause or "") in done.stderr
