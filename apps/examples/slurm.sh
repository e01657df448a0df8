#!/usr/bin/env bash
#SBATCH --job-name=jitstager
#SBATCH --ntasks=66
#SBATCH --mem-per-cpu=2G
#SBATCH --requeue
#SBATCH --open-mode=append
#
# sbatch slurm.sh: LAMMPS and its stagers as two steps of one job, so that neither's death ends the
# other. After a requeue it goes on from the last checkpoint. docs/cluster.md explains it.
set -euo pipefail

out=${OUT:-out}
stagers=${STAGERS:-2}
interface=${INTERFACE:-ib0}
script=${SCRIPT:-in.restartable}
# A step would otherwise take all the CPUs and memory of its nodes, and the other would wait for it.
step=(srun --exact --mem-per-cpu="$SLURM_MEM_PER_CPU" --mpi="${SLURM_MPI_TYPE:-pmix}")

# The same line serves the first start and every later one.
"${step[@]}" -n "$stagers" jitstager stage -o "$out" --interface "$interface" --append --rewind \
  -e 'c_pe > global_quantile(c_pe, 0.99)' &
staging=$!

# The newest checkpoint may be half written, so LAMMPS goes on from the one before it.
mapfile -t saved < <(find . -maxdepth 1 -name 'checkpoint.*' | cut -d. -f3 | sort -rn)
from=${saved[1]:-0}
"${step[@]}" -n $((SLURM_NTASKS - stagers)) jitstager lammps --attach -o "$out" \
  --every 100 --compute 'pe all pe/atom' --tap id,type,x,y,z,c_pe \
  -- -in "$script" -var from "$from"

wait "$staging" || echo "The stagers failed; what the taps spilled is recovered next." >&2
jitstager recover "$out"
jitstager verify "$out"
