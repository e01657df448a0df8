find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

foreach(name box sample slab tails)
  embed_text(${CMAKE_CURRENT_SOURCE_DIR}/builtin/${name}.c)
endforeach()
add_library(jitstager_cli STATIC
  cli/builtin.cpp cli/config_file.cpp cli/declarations.cpp cli/help.cpp cli/options.cpp cli/printing.cpp
  cli/values.cpp)
target_link_libraries(jitstager_cli
  PUBLIC jitstager_control PRIVATE CLI11::CLI11 tomlplusplus::tomlplusplus)

# Parsing a command takes a millisecond either way, and CLI11 and toml++ are slow to optimise.
target_compile_options(jitstager_cli PRIVATE $<$<CONFIG:Release>:-O1>)

add_library(jitstager_jobs STATIC tools/launch/mpi_job.cpp)
target_link_libraries(jitstager_jobs PUBLIC jitstager_wire)
target_compile_definitions(jitstager_jobs PRIVATE
  JITSTAGER_MPIEXEC="${MPIEXEC_EXECUTABLE}" JITSTAGER_WITH_OPEN_MPI=$<BOOL:${with_open_mpi}>)

add_library(jitstager_tap_calls STATIC feeder/tap_calls.cpp)
target_link_libraries(jitstager_tap_calls PUBLIC jitstager_grid smarttap)

add_library(jitstager_launcher STATIC
  feeder/feeder.cpp tools/launch/launch_options.cpp tools/launch/live_run.cpp
  tools/stored/query.cpp tools/stored/stored_run.cpp
  tools/input/fit_search.cpp tools/input/input.cpp tools/input/listed_ids.cpp apply/job.cpp
  tools/lammps/dump_reader.cpp tools/lammps/rank.cpp)
target_link_libraries(jitstager_launcher PUBLIC
  jitstager_cli jitstager_jobs jitstager_pipeline jitstager_tap_calls)

add_executable(jitstager-tools
  steer/change.cpp
  tools/launch/apply.cpp tools/input/check.cpp tools/input/column_ranges.cpp tools/launch/doctor.cpp
  tools/stored/export.cpp tools/stored/export_measures.cpp
  tools/launch/launchers.cpp tools/stored/list.cpp tools/main.cpp tools/stored/recover.cpp
  tools/stored/remove.cpp
  tools/launch/replay.cpp tools/stored/subscribe.cpp
  tools/stored/verify.cpp
  tools/lammps/binary.cpp tools/lammps/command.cpp tools/lammps/plugin.cpp tools/lammps/rewrite.cpp
  tools/lammps/route.cpp tools/lammps/script.cpp tools/lammps/script_dumps.cpp
  tools/warpx/command.cpp tools/warpx/deck.cpp tools/warpx/program.cpp tools/warpx/tap.cpp)
target_link_libraries(jitstager-tools PRIVATE jitstager_launcher)

pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(PNG REQUIRED IMPORTED_TARGET libpng)
find_file(CHART_JS chart.min.js PATH_SUFFIXES share/javascript/chart.js REQUIRED
          DOC "Chart.js 3, which draws the report")
embed_text(${CHART_JS})
foreach(file report/page.html report/page.js watch/watch.js)
  embed_text(${CMAKE_CURRENT_SOURCE_DIR}/${file})
endforeach()
add_executable(jitstager-view
  report/events.cpp report/page.cpp report/report.cpp report/series.cpp report/snapshots.cpp
  report/trace.cpp steer/change.cpp
  watch/candidate.cpp watch/http_server.cpp watch/main.cpp watch/png.cpp watch/try.cpp watch/watch.cpp)
target_link_libraries(jitstager-view
  PRIVATE jitstager_launcher PkgConfig::HTTP PkgConfig::PNG PkgConfig::SODIUM)

add_executable(jitstager-apply apply/main.cpp apply/master.cpp apply/worker.cpp)
target_link_libraries(jitstager-apply PRIVATE jitstager_mpi jitstager_launcher)

add_executable(jitstager-relay subscriber/relay.cpp)
target_link_libraries(jitstager-relay PRIVATE jitstager_launcher)

add_executable(jitstager-lammps-rank tools/lammps/rank_main.cpp)
target_link_libraries(jitstager-lammps-rank PRIVATE jitstager_launcher)

add_library(smartsub SHARED subscriber/api.cpp)
target_link_libraries(smartsub PRIVATE jitstager_pipeline)
target_link_options(smartsub PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/subscriber/exports.map ${no_undefined})
set_target_properties(smartsub PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
publish(subscriber/smartsub.h include)
target_include_directories(smartsub PUBLIC ${PROJECT_BINARY_DIR}/include)
add_dependencies(smartsub jitstager-vet)

add_executable(jitstager-ticker workloads/ticker.cpp)
target_link_libraries(jitstager-ticker PRIVATE smarttap)
foreach(name chimera flash gtc matrix phased)
  add_executable(jitstager-${name} workloads/${name}.cpp)
  target_link_libraries(jitstager-${name} PRIVATE smarttap MPI::MPI_CXX)
endforeach()
target_link_libraries(jitstager-chimera PRIVATE PkgConfig::HDF5)

add_executable(jitstager steer/change.cpp steer/main.cpp steer/status.cpp)
target_link_libraries(jitstager PRIVATE jitstager_cli)
set_target_properties(jitstager PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# This target is all that is installed, except for the benchmarks.
add_dependencies(jitstager
  jitstager-apply jitstager-lammps-rank jitstager-tools jitstager-relay jitstager-stage
  jitstager-ticker jitstager-view smartsub)
publish(cli/completion/jitstager share/bash-completion/completions)

if(JITSTAGER_LAMMPS)
  pkg_check_modules(LAMMPS IMPORTED_TARGET liblammps)
endif()
if(JITSTAGER_LAMMPS AND LAMMPS_FOUND)
  # The plugin's entry is of no use here, but so it is compiled and linted with the rest.
  add_executable(jitstager-lammps
    lammps/fix_smarttap.cpp lammps/insertion.cpp lammps/main.cpp lammps/plugin.cpp
    lammps/smarttap_columns.cpp lammps/smarttap_selection.cpp)
  target_link_libraries(jitstager-lammps PRIVATE smarttap PkgConfig::LAMMPS MPI::MPI_CXX fmt::fmt)
  find_path(LAMMPS_HEADERS pointers.h HINTS ${LAMMPS_INCLUDEDIR} PATH_SUFFIXES lammps REQUIRED)
  target_include_directories(jitstager-lammps SYSTEM PRIVATE ${LAMMPS_HEADERS})
  target_compile_options(jitstager-lammps PRIVATE -include apps/lammps/fmt_shim.hpp)
  # LAMMPS's messages name the source file, and should not name the build's directory.
  target_compile_options(jitstager-lammps PRIVATE -fmacro-prefix-map=${CMAKE_CURRENT_SOURCE_DIR}/lammps/=)
  add_dependencies(jitstager jitstager-lammps)
  install(TARGETS jitstager-lammps DESTINATION libexec)
else()
  message(STATUS "Building without LAMMPS: `jitstager lammps` will tap the lmp on PATH")
endif()
foreach(file fix_smarttap.cpp fix_smarttap.h smarttap_columns.cpp smarttap_columns.h
             smarttap_selection.cpp smarttap_selection.h)
  publish(lammps/${file} share/jitstager/lammps)
endforeach()
foreach(file insertion.cpp insertion.h lammps_command.h plugin.cpp)
  publish(lammps/${file} share/jitstager/lammps-plugin)
endforeach()

if(ADIOS2_FOUND)
  add_library(smarttap_adios2 MODULE
    adios2/engine.cpp adios2/openpmd_output.cpp adios2/step_puts.cpp adios2/streams.cpp)
  target_link_libraries(smarttap_adios2 PRIVATE jitstager_adios2 jitstager_tap_calls)
  add_dependencies(jitstager jitstager-read-bp smarttap_adios2)
  install(TARGETS smarttap_adios2 DESTINATION lib)
  install(TARGETS jitstager-read-bp DESTINATION libexec)
endif()

find_file(HDF5_SETTINGS H5pubconf.h HINTS ${HDF5_INCLUDE_DIRS} ${HDF5_INCLUDEDIR} REQUIRED)
file(STRINGS ${HDF5_SETTINGS} with_parallel_hdf5 REGEX "define H5_HAVE_PARALLEL 1")
if(NOT with_parallel_hdf5)
  message(STATUS "Building without the benchmarks, whose baselines need a parallel HDF5")
elseif(NOT JITSTAGER_SANITIZE)  # Sanitizers would make the figures meaningless.
  add_subdirectory(bench)
endif()
add_subdirectory(packaging)
