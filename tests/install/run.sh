#!/usr/bin/env bash
# Installs a copy of the checkout in each way, removes the copy with its builds, and then runs the
# main job with each installation. It changes nothing outside a temporary directory.
set -euo pipefail
root="$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
trap 'echo "The test of installing failed at line $LINENO." >&2' ERR
unset PYTHONPATH ADIOS2_DIR
cd "$work"

mkdir source
(cd "$root" && git ls-files -co --exclude-standard -z |
  tar -c --null --ignore-failed-read -T -) | tar -x -C source
git -C source init -q
git -C source add -A
git -C source -c user.name=test -c user.email=test commit -qm copy

echo "== cmake --install, and cpack"
cmake -S source -B source/build -G Ninja -DJITSTAGER_TESTS=OFF >/dev/null
cmake --build source/build --parallel "$(nproc)" >/dev/null
cmake --install source/build --prefix "$work/first" >/dev/null
mv first moved
(cd source/build && cpack -B "$work/packages" >/dev/null)
dpkg-deb -x packages/*.deb deb

echo "== pip"
for way in folder git; do
  /usr/bin/python3 -m venv "$way"
done
(cd source && ../folder/bin/pip install --quiet .)
git/bin/pip install --quiet "git+file://$work/source"
rm -rf source

# main_job COMMAND PREFIX PYTHON
main_job() (
  echo "== the main job with $1"
  examples="$2/share/jitstager/examples"
  cd "$(mktemp -d -p "$work")"
  "$1" doctor
  "$1" lammps --taps 2 --stagers 2 --every 100 --compute 'pe all pe/atom' --when-late wait \
    --tap id,x,y,z,vx,vy,vz,c_pe -f "$examples/defects.c" -o live \
    -- -in "$examples/in.void" -var steps 200 -screen none
  "$1" verify live
  "$1" report live --html live.html | grep 'atoms: 3 steps, kept [1-9]'

  cmake -S "$examples/taps" -B outside -DCMAKE_PREFIX_PATH="$2" >/dev/null
  cmake --build outside >/dev/null
  read -ra flags < <(PKG_CONFIG_PATH="$2/lib/pkgconfig" pkg-config --cflags --libs smarttap)
  cc "$examples/taps/drift.c" "${flags[@]}" -o outside/drift_pkg
  "$3" "$examples/taps/drift.py" | grep '^0 49 75.0$'
  "$1" export out --to csv >expected.csv
  for program in outside/drift_*; do
    "$1" run -e 'x > 50' -o theirs --overwrite -- "$program" >/dev/null
    "$1" export theirs --to csv | cmp expected.csv
  done

  for library in smarttap smartsub; do
    readelf -d "$2/lib/lib$library.so" | grep "SONAME.*lib$library.so.0" >/dev/null
    nm -D --defined-only "$2/lib/lib$library.so" |
      awk -v own="^${library}_" '$3 !~ own { print "exported:", $3; exit 1 }'
  done
)

# The first two borrow a Python that has numpy; their own package comes first on its path.
for prefix in "$work/moved" "$work/deb/usr"; do
  PYTHONPATH="$prefix/lib/python3/dist-packages" \
    main_job "$prefix/bin/jitstager" "$prefix" "$work/git/bin/python"
done
for way in folder git; do
  python="$work/$way/bin/python"
  main_job "$work/$way/bin/jitstager" \
    "$("$python" -c 'import jitstager; print(jitstager.prefix())')" "$python"
done

echo "== the .deb's dependencies"
depends=" $(dpkg-deb -f packages/*.deb Depends | tr -d ,) "
readelf -d deb/usr/bin/* deb/usr/libexec/* deb/usr/lib/*.so |
  sed -n 's/.*NEEDED.*\[\(.*\)\]/\1/p' | sort -u | grep -v '^libsmart' >needed
for file in $(<needed) libfabric.so.1 mpirun.openmpi; do
  owners="$(dpkg-query -S "*/$file" | cut -d: -f1 | sort -u)"
  grep -qwF "$owners" <<<"$depends" || { echo "It lacks the package of $file: $owners"; exit 1; }
done
apt-get install --simulate -qq ./packages/*.deb >/dev/null
echo "Every way of installing works."
