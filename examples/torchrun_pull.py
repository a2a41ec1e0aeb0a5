"""Every rank of a job pulls the same model. One of them copies it, and the others wait for that.

torchrun --standalone --nproc-per-node 4 torchrun_pull.py Llama-3.3-70B-Instruct
"""

import sys

import torch.distributed as dist
from safetensors.torch import load_file

import stage_hpc

# The pull comes before the ranks meet, so that a long copy cannot run into their time limit.
model = stage_hpc.pull(sys.argv[1])
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()

shards = sorted(model.glob("*.safetensors"))[rank::ranks]
weights = sum(tensor.numel() for shard in shards for tensor in load_file(shard).values())

reports = [("", 0)] * ranks
dist.all_gather_object(reports, (str(model), weights))
if rank == 0:
    for number, (path, count) in enumerate(reports):
        print(f"rank {number} loaded {count} weights from {path}")
dist.destroy_process_group()
