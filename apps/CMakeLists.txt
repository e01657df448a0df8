find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

foreach(name box sample slab tails)
  embed_text(${CMAKE_CURRENT_SOURCE_DIR}/builtin/${name}.c)
endforeach()
add_library(jitstager_cli STATIC
  cli/builtin.cpp cli/config_file.cpp cli/options.cpp cli/printing.cpp cli/values.cpp)
target_link_libraries(jitstager_cli
  PUBLIC jitstager_control PRIVATE CLI11::CLI11 tomlplusplus::tomlplusplus)

add_library(jitstager_launcher STATIC
  tools/feeder.cpp tools/launch_options.cpp tools/live_run.cpp tools/mpi_job.cpp tools/query.cpp
  tools/fit_search.cpp tools/input.cpp apply/job.cpp)
target_link_libraries(jitstager_launcher PUBLIC jitstager_cli jitstager_live smarttap)

add_executable(jitstager-tools
  tools/check.cpp tools/column_ranges.cpp tools/export.cpp tools/apply.cpp tools/remove.cpp tools/launchers.cpp
  tools/list.cpp tools/main.cpp tools/recover.cpp tools/replay.cpp tools/report.cpp
  tools/stored_run.cpp tools/subscribe.cpp tools/verify.cpp)
target_link_libraries(jitstager-tools PRIVATE jitstager_launcher)

add_executable(jitstager-apply apply/main.cpp apply/master.cpp apply/worker.cpp)
target_link_libraries(jitstager-apply PRIVATE jitstager_cohort jitstager_launcher)

add_executable(jitstager-relay subscriber/relay.cpp)
target_link_libraries(jitstager-relay PRIVATE jitstager_launcher)

add_library(smartsub SHARED subscriber/api.cpp)
target_link_libraries(smartsub PRIVATE jitstager_live)
target_link_options(smartsub PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/subscriber/exports.map ${no_undefined})
set_target_properties(smartsub PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
configure_file(subscriber/smartsub.h ${PROJECT_BINARY_DIR}/include/smartsub.h COPYONLY)
target_include_directories(smartsub PUBLIC ${PROJECT_BINARY_DIR}/include)
add_dependencies(smartsub jitstager-vet)

embed_text(${CMAKE_CURRENT_SOURCE_DIR}/bench/ovito_select.py)
embed_text(${CMAKE_CURRENT_SOURCE_DIR}/bench/afterwards.py)
add_executable(jitstager-bench
  bench/atoms.cpp bench/by_hand.c bench/faults.cpp bench/feedback.cpp bench/main.cpp
  bench/marshal.cpp bench/replay.cpp bench/results.cpp bench/scale.cpp bench/schedule.cpp
  bench/apply.cpp bench/compactor.cpp bench/metadata.cpp bench/swap.cpp bench/transforms.cpp)
set_source_files_properties(bench/by_hand.c PROPERTIES COMPILE_OPTIONS "-O3;-march=native")
target_link_libraries(jitstager-bench PRIVATE jitstager_launcher)

add_executable(jitstager-custodians bench/custodians.cpp)
target_link_libraries(jitstager-custodians PRIVATE jitstager_cohort jitstager_pipeline)
add_dependencies(jitstager-bench jitstager-custodians)

add_executable(jitstager-ticker workloads/ticker.cpp)
target_link_libraries(jitstager-ticker PRIVATE smarttap)
foreach(name chimera flash gtc matrix phased)
  add_executable(jitstager-${name} workloads/${name}.cpp)
  target_link_libraries(jitstager-${name} PRIVATE smarttap MPI::MPI_CXX)
  add_dependencies(jitstager-bench jitstager-${name})
endforeach()
target_link_libraries(jitstager-chimera PRIVATE PkgConfig::HDF5)

add_executable(jitstager steer/change.cpp steer/main.cpp steer/status.cpp)
target_link_libraries(jitstager PRIVATE jitstager_cli)
set_target_properties(jitstager PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(jitstager
  jitstager-apply jitstager-tools jitstager-relay jitstager-stage jitstager-ticker)
# Sanitizers would make its figures meaningless.
if(NOT JITSTAGER_SANITIZE)
  add_dependencies(jitstager jitstager-bench)
endif()

if(JITSTAGER_LAMMPS)
  pkg_check_modules(LAMMPS IMPORTED_TARGET liblammps)
endif()
if(JITSTAGER_LAMMPS AND LAMMPS_FOUND)
  add_executable(jitstager-lammps lammps/atom_columns.cpp lammps/fix_smarttap.cpp lammps/main.cpp)
  target_link_libraries(jitstager-lammps PRIVATE smarttap PkgConfig::LAMMPS MPI::MPI_CXX fmt::fmt)
  # LAMMPS's messages name the source file, and should not name the build's directory.
  target_compile_options(jitstager-lammps PRIVATE -fmacro-prefix-map=${CMAKE_CURRENT_SOURCE_DIR}/lammps/=)
  add_dependencies(jitstager jitstager-lammps)
else()
  message(STATUS "Building without LAMMPS: `jitstager lammps` will not be available")
endif()
