"""A stand-in for sbatch: runs a batch script's tasks in turn, and signals a task that waits for its time limit.

Files in the working folder steer it: ``limit`` holds MaxArraySize, ``kill-JOB_TASK`` kills a task as it starts, and
``hold-queue`` makes every task end without running.
"""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

COMMANDS = {
    "sbatch": f'exec "{sys.executable}" "{__file__}" submit "$1"',
    "srun": 'shift 5; echo "$SRUN_CPUS_PER_TASK" >srun-cpus; exec "$@" >>"task-$SLURM_JOB_ID.log" 2>&1',
    "scontrol": 'if [ "$1" = show ]; then echo "MaxArraySize   = $(cat limit || echo 1001)"; else touch "$1-$2"; fi',
    "sacct": 'echo "JobID|State|NodeList"; cat states 2>/dev/null; true',
    "squeue": "exit 1",
}


def install(folder):
    folder.mkdir()
    for name, body in COMMANDS.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o700)


def array_size(script):
    """Return the number of tasks in a script's array, or None if it has none."""
    array = re.search(r"--array=0-(\d+)", script.read_text())
    return array and int(array[1]) + 1


def submit(script):
    if (array_size(script) or 0) > (int(Path("limit").read_text()) if Path("limit").exists() else 1001):
        sys.exit("sbatch: error: Batch job submission failed: Invalid job array specification")
    job = str(7 + len(list(Path().glob("script-*.sh"))))
    Path(f"script-{job}.sh").write_text(script.read_text())
    with Path("mock.log").open("a") as log:
        subprocess.Popen([sys.executable, __file__, "run", job], stdout=log, stderr=log)
    print("Submitted batch job", job)


def attempt(script, variables):
    variables |= {"SLURM_CPUS_PER_TASK": "1"} | ({"SLURM_JOB_GPUS": "0"} if "--gres=gpu" in script.read_text() else {})
    process = subprocess.Popen(["bash", script], env=os.environ | variables)
    waiting, deadline = Path(f"waiting-{variables['SLURM_JOB_ID']}"), time.monotonic() + 300
    warned = waiting.exists()
    while process.poll() is None and time.monotonic() < deadline:
        if not warned and waiting.exists():
            os.kill(int(waiting.read_text()), signal.SIGUSR2)
            warned = True
        time.sleep(0.02)
    process.kill()


def run(job):
    size = array_size(script := Path(f"script-{job}.sh"))
    for task in range(size or 1):
        name, variables = job, {"SLURM_JOB_ID": job}
        if size:
            name = f"{job}_{task}"
            variables = {"SLURM_JOB_ID": f"{job}0{task}", "SLURM_ARRAY_JOB_ID": job, "SLURM_ARRAY_TASK_ID": str(task)}
        is_killed = Path(f"kill-{name}").exists() or Path("hold-queue").exists()
        if not is_killed:
            attempt(script, variables)
        if Path(f"requeue-{name}").exists():
            attempt(script, variables)
        with Path("states").open("a") as states:
            print(name, "OUT_OF_MEMORY" if is_killed else "COMPLETED", "node", sep="|", file=states)


if __name__ == "__main__":
    submit(Path(sys.argv[2])) if sys.argv[1] == "submit" else run(sys.argv[2])
