# Like Hydra's basic sweeper, but it checks all runs first, reuses finished ones and stacks networks.
_target_: hydra_plugins.ood_plugins.sweeper.PlannedSweeper
params: {}            # a sweep in a file, such as {seed: "0,1,2"}
max_batch_size: 1000  # the most jobs that a launcher is given at once; the slurm presets take any number
