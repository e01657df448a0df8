#!/usr/bin/env bash
# demo.sh JITSTAGER DIRECTORY: pulls a crystal apart in LAMMPS, keeps its defect atoms, and swaps
# to a global filter while it runs.
set -euo pipefail
examples="$(dirname "$(realpath "${BASH_SOURCE[0]}")")"
jitstager="$(realpath "$1")"
rm -rf "$2/out"
mkdir -p "$2"
cd "$2"
cp "$examples/in.crack" "$examples/defects.c" .

show() {
  echo
  echo "\$ jitstager ${*@Q}" | sed -E "s/'([-A-Za-z0-9_.,=]+)'/\1/g"
  "$jitstager" "$@"
}

show lammps --taps 2 --every 250 --compute 'pe all pe/atom' --tap id,type,x,y,z,vx,vy,vz,c_pe \
  -f defects.c -o out -- -in in.crack -screen none &
launcher=$!
until [[ -e out/atoms_000006.h5 ]] || ! kill -0 "$launcher" 2>/dev/null; do sleep 0.05; done
echo "From here on it keeps exactly the tenth of the atoms that have the highest energy."
show swap out -e 'top(r, c_pe, 0.1)' ||
  echo "The simulation ended before the swap."
wait "$launcher"

show ls out
show export out --to lammps -o defects.dump --overwrite
show report out --html report.html
echo
echo "The steps are in $2/out. Open $2/report.html in a browser, and $2/defects.dump in OVITO."
