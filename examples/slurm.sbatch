#!/usr/bin/env bash
# Trains on four hosts that share a file system, and carries on after pre-emption.
#
#   wolfepack certs certs && sbatch examples/slurm.sbatch job.toml runs/a
#
# Slurm runs this script again on new hosts. The trainer resumes from its checkpoint and writes its
# new address into the run folder, where the nodes look for it on every try. On a cluster with no
# GPUs, remove the line that asks for them.
#SBATCH --nodes=4
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --gpus-per-node=1
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
set -euo pipefail
job=$1
out=$2

srun --exclude="$SLURMD_NODENAME" --nodes=$((SLURM_JOB_NUM_NODES - 1)) --ntasks-per-node=1 \
  --cpus-per-task="$SLURM_CPUS_ON_NODE" --no-kill --kill-on-bad-exit=0 \
  wolfepack node --join "$out/address" --tls certs --retry-seconds 600 &

wolfepack train "$job" --out "$out" --resume --listen 0.0.0.0:0 --tls certs &
trainer=$!

# A minute before the time limit, the trainer saves and the job goes back into the queue.
trap 'kill -TERM $trainer; wait $trainer || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
# Slurm sends SIGTERM to a job that is pre-empted or cancelled, and requeues only the first kind.
# It kills whatever is left once this shell has gone, so the shell waits for the trainer to save.
trap 'kill -TERM $trainer; wait $trainer; exit' TERM
wait $trainer
