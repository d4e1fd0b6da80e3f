"""The NVFP4 layer sharded over two torch.distributed ranks, both ways, in the simulator.

A shard is a slice of the checkpoint's planes, which the kernel reads in place through its strides.
"""

import os
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from quantized_linear import QuantizedLinear, read_case, read_weight

RANKS = 2


def split_outputs(x: torch.Tensor, rank: int) -> torch.Tensor:
    """Each rank has some rows of the weight, and gives those columns of the result."""
    values, scales, tensor_scale = read_weight()
    part = QuantizedLinear(values.chunk(RANKS)[rank], scales.chunk(RANKS)[rank], tensor_scale)(x)
    parts = [torch.empty_like(part) for _ in range(RANKS)]
    dist.all_gather(parts, part)
    return torch.cat(parts, dim=1).float()


def split_inputs(x: torch.Tensor, rank: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each rank has whole blocks of every row. Returns the sum of the parts, and of their sizes."""
    values, scales, tensor_scale = read_weight()
    x, values, scales = (whole.chunk(RANKS, dim=1)[rank] for whole in (x, values, scales))
    part = QuantizedLinear(values, scales, tensor_scale)(x).float()
    sums = torch.stack([part, part.abs()])
    dist.all_reduce(sums)
    return sums[0], sums[1]


def run_rank(rank: int, store: Path) -> None:
    dist.init_process_group("gloo", init_method=store.as_uri(), rank=rank, world_size=RANKS)
    x, expected = read_case()
    gathered = split_outputs(x, rank)
    for name, (y, size) in {
        "outputs": (gathered, gathered.abs()),
        "inputs": split_inputs(x, rank),
    }.items():
        if not ((y - expected).abs() <= size * 2**-8 + 1e-5).all():  # each part rounds to bf16
            raise SystemExit(f"rank {rank}, {name} split: the result is wrong")
        print(f"rank {rank}, {name} split: all {y.numel()} outputs are right\n", end="", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # both ranks are on this machine
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(  # type: ignore[attr-defined, no-untyped-call]
            run_rank, (Path(folder, "store"),), RANKS, start_method="fork"
        )
