#!/usr/bin/env bash
# run.sh [PART...]: tests the stacks that .ci/run has no time for. The parts are mpich, openmpi,
# files, package and slurm, and all run by default. `files` reads what the first two have built.
#
# Each part works on a copy of the checkout in $JITSTAGER_MATRIX, or else in a temporary directory.
# Under root, the conda parts run as the user nobody.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
root="$PWD"
work="${JITSTAGER_MATRIX:-$(mktemp -d)}"
[[ -n "${JITSTAGER_MATRIX:-}" ]] || trap 'rm -rf "$work"' EXIT
user=()
((EUID != 0)) || user=(setpriv --reuid nobody --regid nogroup --clear-groups)
mkdir -p "$work/home"
((EUID != 0)) || chown nobody "$work" "$work/home"

as_user() {
  "${user[@]}" env -u XDG_CACHE_HOME -u ADIOS2_DIR -u PYTHONPATH -u JITSTAGER_STACK \
    -u MAMBA_ROOT_PREFIX HOME="$work/home" "$@"
}

copy_checkout() {
  as_user mkdir -p "$work/$1"
  git ls-files -co --exclude-standard -z | tar -c --null --ignore-failed-read -T - |
    as_user tar -x -C "$work/$1"
}

test_stack() {
  copy_checkout "$1"
  as_user JITSTAGER_STACK="$1" "$work/$1/dev" demo
  as_user JITSTAGER_STACK="$1" "$work/$1/dev" test
}

# Each stack stores the same input in every layout, and each must then read all of it the same way.
test_files() {
  ./dev build
  local -A commands=([debian]="$root/build" [mpich]="$work/mpich/build" [openmpi]="$work/openmpi/build")
  rm -rf "$work/files"
  mkdir "$work/files"
  cd "$work/files"
  lmp -in "$root/apps/examples/in.void" -var steps 300 -var every 100 -screen none
  for writer in "${!commands[@]}"; do
    for way in "--layout steps --sort-by hilbert --bonds 0,1.5" "--layout packed" \
      "--layout per-stager" "--compress zstd" "--compress deflate"; do
      read -ra options <<<"$way"
      "${commands[$writer]}/bin/jitstager" replay void.dump -f "$root/apps/examples/defects.c" \
        --taps 3 --stagers 2 "${options[@]}" -o out --overwrite
      for reader in "${commands[@]}"; do
        "$reader/bin/jitstager" verify out
        "$reader/bin/jitstager" export out --to csv >read.csv
        [[ -f "${options[1]}.csv" ]] || cp read.csv "${options[1]}.csv"
        (($(wc -l <read.csv) > 100))
        cmp read.csv "${options[1]}.csv"
      done
    done
  done
}

test_package() {
  copy_checkout package
  as_user "$work/package/tests/matrix/package.sh" "$work/packages"
}

test_slurm() {
  # shellcheck source=apps/packaging/dependencies.sh
  source apps/packaging/dependencies.sh
  ((EUID == 0)) || fail "The test of Slurm needs root, as slurmd does."
  install iproute2 slurm-client slurmctld slurmd
  ./dev build
  rm -rf "$work/slurm"
  mkdir "$work/slurm"
  # Whatever the test starts ends with its namespaces.
  timeout 600 unshare --net --mount --uts --pid --fork --kill-child --mount-proc \
    tests/matrix/slurm.sh "$work/slurm"
}

(($#)) || set -- mpich openmpi files package slurm
for part in "$@"; do
  echo "== $part"
  case "$part" in
    mpich | openmpi) test_stack "$part" ;;
    files | package | slurm) ("test_$part") ;;
    *)
      echo "There is no part called '$part'." >&2
      exit 2
      ;;
  esac
done
echo "These parts pass: $*"
