"""One rank of PyTorch's all-reduce over gloo. Rank 0 prints the median seconds."""

import os
import statistics
import sys
import time
from pathlib import Path

import torch
from torch import distributed


def main() -> None:
    meeting, (ranks, rank, values) = Path(sys.argv[1]), map(int, sys.argv[2:])
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "eth0"
    distributed.init_process_group("gloo", meeting.as_uri(), world_size=ranks, rank=rank)
    vector, times = torch.zeros(values), []
    for _ in range(10):
        start = time.perf_counter()
        distributed.all_reduce(vector)
        times.append(time.perf_counter() - start)
    distributed.barrier()
    distributed.destroy_process_group()
    if rank == 0:
        print(statistics.median(times))


if __name__ == "__main__":
    main()
