defaults:
  - slurm
  - _self_
gres: gpu:1
cpus_per_task: 4
mem_gb: 16
timeout_min: 480
