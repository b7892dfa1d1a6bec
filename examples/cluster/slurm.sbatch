#!/usr/bin/env bash
# Usage, with repscope's environment active: sbatch slurm.sbatch STUDY /shared/folder [--set KEY=VALUE]...
# A job that is pre-empted is queued again, and resumes.
#SBATCH --job-name=repscope
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --mem-per-cpu=1500M
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail
study=$1 out=$2
shift 2

if [[ $SLURM_JOB_NUM_NODES -eq 1 ]]; then
  exec repscope run "$study" --out "$out" "$@" # a private Ray on loopback
fi

# The token lives only in this job's environment. SLURM ends the steps with the job, and no other Ray is touched.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
head=$(hostname --ip-address | cut -d' ' -f1)
address=$head:$((20000 + SLURM_JOB_ID % 10000))
start=(repscope node --num-cpus="$SLURM_CPUS_PER_TASK" --dashboard-agent-listen-port=0)

srun --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  "${start[@]}" --head --node-ip-address="$head" --port="${address#*:}" --include-dashboard=false \
  --temp-dir="/tmp/ray-$SLURM_JOB_ID" &
for _ in {1..60}; do ray status --address="$address" &> /dev/null && break || sleep 2; done

others=$((SLURM_JOB_NUM_NODES - 1))
srun --nodes=$others --ntasks=$others --exclude="$SLURMD_NODENAME" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  "${start[@]}" --address="$address" &
sleep 20 # groups are sized by the nodes that have joined; later ones are used too

repscope run "$study" --out "$out" --address "$address" "$@"
