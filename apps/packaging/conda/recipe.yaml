# rattler-build build --recipe apps/packaging/conda --output-dir build-conda
# It builds one package for each MPI in variants.yaml.
package:
  name: jitstager
  version: 0.1.0

source:
  path: ../../..

build:
  string: ${{ mpi }}_h${{ hash }}_0
  prefix_detection:
    # The binaries find everything from their own path. Rewriting the prefix in them would also
    # erase other strings, which the linker has merged into the ends of those paths.
    ignore_binary_files: true
  python:
    # The Python package is pure, and reaches the libraries through ctypes.
    version_independent: true
  script:
    env:
      # The build's environment is cleared, and npm may need the site's certificates.
      NODE_EXTRA_CA_CERTS: ${{ env.get("NODE_EXTRA_CA_CERTS", default="") }}
    content:
      - apps/packaging/conda/fetch_chart.sh .
      - export PKG_CONFIG_LIBDIR="$PREFIX/lib/pkgconfig:$PREFIX/share/pkgconfig:$PWD/fabric/lib/pkgconfig"
      # The build's environment has other libraries too, so only libfabric is taken from there.
      - mkdir -p fabric/include fabric/lib/pkgconfig
      - cp -r "$BUILD_PREFIX/include/rdma" fabric/include
      - sed "s|$BUILD_PREFIX|$PWD/fabric|" "$BUILD_PREFIX/lib/pkgconfig/libfabric.pc" > fabric/lib/pkgconfig/libfabric.pc
      - >-
        cmake -B build-conda -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX="$PREFIX"
        -DJITSTAGER_TESTS=OFF -DJITSTAGER_LAMMPS=OFF -DJITSTAGER_PYTHON_DIR="$SP_DIR"
        -DCHART_JS="$PWD/chart.min.js" -DLLVM_CONFIG="$PREFIX/bin/llvm-config"
      - cmake --build build-conda --parallel "$CPU_COUNT" --target jitstager
      - cmake --install build-conda

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake
    # We load libfabric at run time, so older headers serve. This release has them in one package.
    - libfabric ==1.22.0 *_0
    - ninja
    - nodejs
    - pkg-config
  host:
    - ${{ mpi }} 5.*
    - clangdev 22.*
    - cli11
    - croaring
    - fast_float
    - flatbuffers
    - fmt
    - gmp
    - hdf5 2.* nompi*
    - libarchive
    - libclang-cpp 22.*
    - libhwy
    - libmicrohttpd
    - libnetcdf * nompi*
    - libpng
    - libsodium
    - llvmdev 22.*
    - nanoflann
    - nlohmann_json
    - python 3.11.*
    - sleef 3.5.*
    - tomlplusplus
    - xxhash
    - yaml
    - zlib
    - zstd
  run:
    - libfabric 2.*
    - numpy >=1.24
    - python >=3.11
    - sleef 3.5.*
  ignore_run_exports:
    from_package: [flatbuffers, libfabric, nodejs, python]

tests:
  - script:
      - jitstager doctor
      - python -c "import jitstager; print(jitstager.prefix())"

about:
  summary: Filters a simulation's output with a few lines of C, compiled as it runs
  license: MIT
  license_file: LICENSE
