# One array task per stack of runs, or per run that cannot be stacked. Override any key of submitit_slurm.
defaults:
  - submitit_slurm
  - _self_
_target_: hydra_plugins.ood_plugins.slurm.SlurmArrayLauncher
name: ood
partition: ${oc.env:OOD_PARTITION,null}  # null: the cluster's default
timeout_min: 120
cpus_per_task: 2
mem_gb: 8
max_num_timeout: 20  # a task that runs out of time is queued again, as a pre-empted one is, and resumes
array_parallelism: 64
additional_parameters: {requeue: true}
