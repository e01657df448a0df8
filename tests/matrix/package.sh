#!/usr/bin/env bash
# package.sh DIRECTORY: builds the conda packages there and REMOVES THIS COPY of the checkout. Then
# it installs each package into a new environment, and runs the tutorial with it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
copy="$PWD"
work="$1"
if [[ -e .git ]]; then
  echo "This is no copy of the checkout. Run ./dev matrix package." >&2
  exit 2
fi
# shellcheck source=apps/packaging/dependencies.sh
source apps/packaging/dependencies.sh
conda_create "$cache/rattler-build" rattler-build
conda_lammps openmpi openmpi

rm -rf "$work"
mkdir -p "$work/tools"
ln -s "$cache/lammps-openmpi/bin/lmp" "$work/tools/"
"$cache/rattler-build/bin/rattler-build" build --recipe apps/packaging/conda \
  --output-dir "$work/channel"
cd "$work"
rm -rf "$copy" channel/bld

for mpi in mpich openmpi; do
  echo "== the tutorial with the package for $mpi"
  conda_create "$work/$mpi" -c "$work/channel" "jitstager=*=${mpi}_*"
  mkdir "tutorial-$mpi"
  (
    cd "tutorial-$mpi"
    ln -s "$work/$mpi/share/jitstager" apps
    # shellcheck disable=SC2016  # The backquotes are Markdown's.
    sed -n '/^```sh$/,/^```$/{/^```/!p}' "$work/$mpi/share/doc/jitstager/tutorial.md" >tutorial.sh
    PATH="$work/$mpi/bin:$work/tools:$PATH" timeout 300 bash -ex tutorial.sh
    "$work/$mpi/bin/jitstager" ls out-tutorial/live | grep 'operator 3 from step'
  )
done
