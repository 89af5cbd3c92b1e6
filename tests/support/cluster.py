"""The private Slurm cluster of .ci/slurm."""

import subprocess

from support.workspace import until


class Cluster:
    def occupy(self, partition="main"):
        """Submits a job that takes the whole node, and gives its id."""
        options = [f"--partition={partition}", "--cpus-per-task=8", "--output=/dev/null", "--wrap=sleep 600"]
        return subprocess.check_output(["sbatch", "--parsable", *options], text=True).strip()

    def cancel(self, job_id):
        subprocess.run(["scancel", job_id], check=True)

    def empty(self):
        subprocess.run(["scancel", "--me", "--signal=KILL", "--full"], check=True)
        subprocess.run(["scancel", "--me"], check=True)
        until(lambda: not subprocess.check_output(["squeue", "--noheader"]))
