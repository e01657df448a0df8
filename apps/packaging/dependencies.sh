# shellcheck shell=bash
# Installs what `./dev` builds and tests with. It is sourced in the root of the checkout.
#
# $JITSTAGER_STACK is `debian` for Debian 12's packages, or else the MPI of a conda-forge
# environment, `openmpi` or `mpich`. By default it is `debian` only where that needs no password.

cache="${XDG_CACHE_HOME:-$HOME/.cache}/jitstager"

build_packages=(
  ccache clang-19 cmake flatbuffers-compiler lammps lammps-examples libarchive-dev
  libclang-19-dev libclang-cpp19-dev libcli11-dev libfabric-dev libfast-float-dev
  libflatbuffers-dev libfmt-dev libgmock-dev libgmp-dev libgtest-dev libhdf5-openmpi-dev
  libhwy-dev libjs-chart.js liblammps-dev libmicrohttpd-dev libnanoflann-dev libnetcdf-dev
  libopenmpi-dev libpng-dev
  libroaring-dev libsleef-dev libsodium-dev libstdc++-12-dev libtomlplusplus-dev libxxhash-dev
  libyaml-dev libzstd-dev llvm-19-dev ninja-build nlohmann-json3-dev openmpi-bin pkg-config
  python3-numpy zlib1g-dev
)
# The second line has Python's venv, and what OVITO's wheel loads.
test_packages=(
  bzip2 chromium faketime g++ gfortran iproute2 make mount python3-lammps util-linux xz-utils zstd
  python3-venv libdbus-1-3 libegl1 libfontconfig1 libgl1 libglib2.0-0 libgssapi-krb5-2 libopengl0
  libxkbcommon0
)

fail() {
  echo "$*" >&2
  exit 1
}

missing_of() {
  local package
  for package in "$@"; do
    [[ "$(dpkg-query -W -f '${Status}' "$package" 2>/dev/null)" == *"ok installed"* ]] ||
      echo "$package"
  done
}

default_stack() {
  if grep -qs '^12\.' /etc/debian_version &&
    [[ $EUID == 0 || -z "$(missing_of "${build_packages[@]}" "${test_packages[@]}")" ]]; then
    echo debian
  else
    echo openmpi
  fi
}

# Installs Debian's packages.
install() {
  local missing sudo=()
  [[ $stack == debian ]] || fail "This command needs Debian 12's packages, and JITSTAGER_STACK=debian."
  mapfile -t missing < <(missing_of "$@")
  ((${#missing[@]})) || return 0
  echo "Installing: ${missing[*]}"
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_create PREFIX ARGUMENT... makes an environment, unless it was made with the same arguments.
# One whose making was interrupted is made again.
conda_create() {
  local prefix="$1" arguments="${*:2}"
  [[ "$(cat "$prefix/made-with" 2>/dev/null)" == "$arguments" ]] && return
  [[ -n $conda ]] || fail "This needs micromamba, mamba or conda on PATH, and there is none. micromamba is
one file and needs no root: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html
On Debian 12, JITSTAGER_STACK=debian installs the system's packages with sudo instead."
  echo "Installing conda-forge's packages into $prefix"
  rm -rf "$prefix"
  "$conda" create --yes --quiet -p "$prefix" --override-channels -c conda-forge "${@:2}" >/dev/null
  echo "$arguments" >"$prefix/made-with"
}

conda_lammps() {
  conda_create "$cache/lammps-$1" "lammps=2025.07.22=cpu*$2*"
}

conda_build_tools() {
  local prefix="$cache/conda-$stack" packages
  mapfile -t packages < <(grep -v '^#' apps/packaging/conda/packages.txt)
  conda_create "$prefix" "${packages[@]}" "$stack=5" "hdf5=2.*=mpi_$stack*"
  export CONDA_PREFIX="$prefix" PATH="$prefix/bin:$PATH"
  # We load libfabric at run time, so older headers serve. This release has them in one package.
  conda_create "$prefix/libfabric-headers" --no-deps 'libfabric=1.22.0=*_0'
  export PKG_CONFIG_PATH="$prefix/libfabric-headers/lib/pkgconfig"
  [[ -f "$prefix/share/chart.min.js" ]] || apps/packaging/conda/fetch_chart.sh "$prefix/share"
  # LAMMPS brings its own MPI and HDF5, so it has an environment of its own.
  conda_lammps openmpi openmpi
  ln -sfn "$cache/lammps-openmpi/bin/lmp" "$prefix/bin/lmp"
}

build_tools() {
  if [[ $stack == debian ]]; then
    install "${build_packages[@]}"
  else
    conda_build_tools
  fi
}

python_tools() {
  local python=/usr/bin/python3
  if [[ $stack == debian ]]; then
    install python3-venv
  else
    conda_build_tools
    python="$CONDA_PREFIX/bin/python"
  fi
  if ! cmp -s tests/requirements.txt "$venv/requirements.txt" || [[ ! -x "$venv/bin/python" ]]; then
    echo "Installing the Python packages of tests/requirements.txt into $venv"
    "$python" -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet -r tests/requirements.txt
    cp tests/requirements.txt "$venv/"
  fi
  export JITSTAGER_PYTHON="$venv/bin/python"
}

# Debian 12 has no ADIOS2, so this takes conda-forge's where it can. It has an environment of its own
# in every stack, as it brings its own HDF5.
adios2() {
  if [[ -n "${ADIOS2_DIR:-}" ]]; then
    return
  elif [[ -n $conda ]]; then
    conda_create "$cache/adios2" 'adios2=2.12.*=nompi*'
    export ADIOS2_DIR="$cache/adios2/lib/cmake/adios2"
  else
    echo "ADIOS2 is skipped: set ADIOS2_DIR, or put micromamba on PATH." >&2
  fi
}

# The tests tap two builds of a current LAMMPS. conda-forge's have no C++ headers, and PyPI's wheel
# of the same release has.
other_lammps() {
  if [[ -z $conda ]]; then
    echo "The tests of current LAMMPS builds are skipped: put micromamba on PATH." >&2
    return
  fi
  conda_lammps serial nompi
  conda_lammps openmpi openmpi
  [[ -d "$cache/lammps-wheel/lammps/include" ]] ||
    "$venv/bin/pip" install --quiet --no-deps --target "$cache/lammps-wheel" lammps==2025.7.22.4.0
  export JITSTAGER_LAMMPS_BUILDS="$cache"
}

warpx() {
  if [[ -z $conda ]]; then
    echo "The tests of WarpX are skipped: put micromamba on PATH." >&2
    return
  fi
  conda_create "$cache/warpx" warpx=26.10 'adios2=2.12.*' openpmd-viewer
  export JITSTAGER_WARPX="$cache/warpx"
}

test_tools() {
  [[ $stack != debian ]] || install "${test_packages[@]}"
  python_tools
  other_lammps
  warpx
}

stack="${JITSTAGER_STACK:-$(default_stack)}"
[[ $stack =~ ^(debian|openmpi|mpich)$ ]] ||
  fail "JITSTAGER_STACK is '$stack', and must be debian, openmpi or mpich."
venv="$cache/venv-$stack"
# A shell that has been set up for these tools has them as functions, and names the programs so.
conda="$(command -v "${MAMBA_EXE:-micromamba}" mamba "${CONDA_EXE:-conda}" | head -n 1 || true)"
