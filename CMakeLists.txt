cmake_minimum_required(VERSION 3.22)
# The compiler that the project is tested with, unless the user names one. Under pip, $CXX is Python's.
if(NOT CMAKE_CXX_COMPILER AND (DEFINED SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(CMAKE_C_COMPILER NAMES clang-19 cc)
  find_program(CMAKE_CXX_COMPILER NAMES clang++-19 c++)
endif()
project(JITStager VERSION 0.1.0 LANGUAGES C CXX)

option(JITSTAGER_LAMMPS "Build the LAMMPS launcher when liblammps is found" ON)
option(JITSTAGER_TESTS "Build the tests" ON)
option(JITSTAGER_FUZZ "Build the libFuzzer targets" OFF)
set(JITSTAGER_SANITIZE "" CACHE STRING "The sanitizers to build with, as for -fsanitize")

# Each target is compiled as one unit, which takes under a third of the time: most of what a file
# costs alone is the standard library's, fmt's and nlohmann-json's templates. So the private names of
# a target's files must differ.
option(CMAKE_UNITY_BUILD "Compile each target's files together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Every binary sits one folder below the root of its tree, and finds the others from its own
# path (see installed_path in formats/posix/process.hpp).
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

find_program(CCACHE ccache)
if(CCACHE)
  # With a base directory, all checkouts share the cache.
  set(CMAKE_C_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_C_COMPILER_LAUNCHER})
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
add_compile_definitions(JITSTAGER_VERSION="${PROJECT_VERSION}")
# A library is one object file, so only this keeps the functions that a binary never calls out of it.
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(-Wl,--as-needed -Wl,--gc-sections)
if(JITSTAGER_SANITIZE)
  add_compile_options(-fsanitize=${JITSTAGER_SANITIZE} -fno-sanitize-recover=all -gline-tables-only)
  add_link_options(-fsanitize=${JITSTAGER_SANITIZE})
  add_compile_definitions(JITSTAGER_SANITIZED)
else()
  # A sanitized library leaves the sanitizer's own symbols to the program.
  set(no_undefined -Wl,--no-undefined)
endif()
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C CXX)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(roaring REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(FABRIC REQUIRED libfabric)
pkg_check_modules(GMP REQUIRED IMPORTED_TARGET gmpxx)
pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5)
pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET libhwy-contrib libhwy)
pkg_check_modules(SLEEF REQUIRED IMPORTED_TARGET sleef)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_package(ADIOS2 2.12 QUIET COMPONENTS CXX)
if(ADIOS2_FOUND)
  # conda's ADIOS2 brings a newer libstdc++ than the one that the linker sees.
  target_link_options(adios2::cxx INTERFACE -Wl,--allow-shlib-undefined)
else()
  message(STATUS "Building without ADIOS2 2.12, and so without its engine, BP files and WarpX's fields")
endif()

# Refuses a version that is older than `lowest`, or whose major number is above `highest_major`.
function(require_version name version lowest highest_major)
  string(REGEX MATCH "^[0-9]+" major "${version}")
  if(version VERSION_LESS lowest OR major GREATER highest_major)
    message(FATAL_ERROR
      "${name} ${version} is not supported: JITStager needs ${name} ${lowest} to ${highest_major}.x")
  endif()
endfunction()
require_version(libfabric "${FABRIC_VERSION}" 1.17 2)
require_version(HDF5 "${HDF5_VERSION}" 1.10 2)
# A snippet must give the same bits everywhere, and later releases round erf differently.
if(NOT SLEEF_VERSION MATCHES "^3\\.5\\.")
  message(FATAL_ERROR "SLEEF ${SLEEF_VERSION} is not supported: JITStager needs SLEEF 3.5")
endif()
file(STRINGS ${MPI_C_HEADER_DIR}/mpi.h with_open_mpi REGEX "define OMPI_MAJOR_VERSION")
if(with_open_mpi)
  string(REGEX MATCH "[0-9]+" open_mpi_version "${with_open_mpi}")
  require_version("Open MPI" ${open_mpi_version} 4 5)
endif()

# Makes `file` available to C++ as a string literal: #include "<name of file>.inc".
function(embed_text file)
  get_filename_component(name ${file} NAME)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${name}.inc
       CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endfunction()

# Puts a file at the same place in the build's tree and the installed one.
function(publish file folder)
  get_filename_component(name ${file} NAME)
  configure_file(${file} ${PROJECT_BINARY_DIR}/${folder}/${name} COPYONLY)
  install(FILES ${file} DESTINATION ${folder})
endfunction()

# In order of dependence: a folder uses only those above it.
add_subdirectory(formats)
add_subdirectory(jit)
add_subdirectory(smarttap)
add_subdirectory(specializer)
add_subdirectory(stager)
add_subdirectory(apps)
if(JITSTAGER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
