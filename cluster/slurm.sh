#!/usr/bin/env bash
# One job on a Ray cluster that lasts as long as it does. With earvox's environment active:
#   sbatch cluster/slurm.sh jobs/synthesize.py /data/talks --to de --out /data/chains
#SBATCH --job-name=earvox
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
# Whole nodes, because symmetric-run ends by stopping all of your Ray processes on each.
#SBATCH --exclusive
set -euo pipefail
: "${1:?name a job, such as jobs/synthesize.py, and its options}"

# Slurm runs this script on the first node. Set HEAD_IP if the others cannot reach its first address.
address=${HEAD_IP:-$(hostname -I | cut -d ' ' -f 1)}:6379

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT=300

# symmetric-run sets no RAY_ADDRESS, and without one the job would start a private Ray.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    ray symmetric-run --address "$address" --min-nodes "$SLURM_JOB_NUM_NODES" \
    --num-cpus="$SLURM_CPUS_PER_TASK" -- env RAY_ADDRESS="$address" python "$@"
