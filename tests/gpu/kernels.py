"""What both test files launch."""

import re

# Its fast entry has tensor maps, clusters, a persistent grid and over 48 KiB of shared memory.
HOPPER = """\
kernel hopper<M, N, K>(a: Tensor<f16, [M, K]>, b: Tensor<f16, [N, K]>, c: mut Tensor<f16, [M, N]>) {
    grid m in M by 64, n in N by 64 with (warps: 4, cluster: 2, persistent: true) {
        var acc: Tensor<f32, [m, n]> = 0;
        for k in K by 64 with (stages: 4) {
            acc += a[m, k] @ b[n, k].T;
        }
        c[m, n] = acc as f16;
    }
}
"""
HOPPER_INPUTS = ["--random", "--extent", "M=130", "--extent", "N=136", "--extent", "K=72"]


def traced(done):
    """What the stand-in driver was asked to do."""
    return re.findall(r"^trace: (.*)", done.stderr, re.MULTILINE)
