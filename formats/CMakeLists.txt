add_library(jitstager_posix STATIC posix/console.cpp posix/file.cpp posix/file_lock.cpp posix/process.cpp
  posix/socket.cpp
  posix/stack.cpp)
target_link_libraries(jitstager_posix PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

find_program(FLATC flatc REQUIRED)
set(wire_header ${PROJECT_BINARY_DIR}/generated/wire_generated.h)
add_custom_command(
  OUTPUT ${wire_header}
  COMMAND ${FLATC} --cpp --cpp-std c++17 -o ${PROJECT_BINARY_DIR}/generated
          ${CMAKE_CURRENT_SOURCE_DIR}/wire/messages/wire.fbs
  DEPENDS wire/messages/wire.fbs)
add_library(jitstager_wire STATIC
  ${wire_header} wire/messages/block.cpp wire/run/catalogue.cpp wire/messages/decode.cpp
  wire/messages/encode.cpp
  wire/run/journal_lines.cpp wire/data/json.cpp wire/run/lost_steps.cpp wire/data/operator.cpp
  wire/run/pack.cpp
  wire/run/run_directory.cpp wire/data/schema.cpp wire/run/spill_owner.cpp wire/data/step.cpp
  wire/data/table.cpp
  wire/data/table_pool.cpp)
target_link_libraries(jitstager_wire PUBLIC
  jitstager_posix fmt::fmt nlohmann_json::nlohmann_json PkgConfig::XXHASH)

add_library(jitstager_features STATIC
  features/feature_set.cpp features/exact_sum.cpp features/id_set.cpp features/moments.cpp
  features/point_set.cpp features/product_sum.cpp features/remembered.cpp features/sorted_ids.cpp
  features/profile.cpp
  features/range_query.cpp features/summary.cpp features/tag.cpp)
target_link_libraries(jitstager_features PUBLIC jitstager_wire PRIVATE roaring::roaring)

add_library(jitstager_grid STATIC
  grid/array.cpp grid/array_file.cpp grid/array_writes.cpp grid/cells.cpp grid/chunks.cpp
  grid/coarsen.cpp grid/manifest.cpp grid/overlay.cpp grid/region.cpp grid/slab.cpp
  grid/queued_read.cpp)
target_link_libraries(jitstager_grid PUBLIC jitstager_wire PRIVATE PkgConfig::ZLIB PkgConfig::ZSTD)

add_library(jitstager_openpmd STATIC
  openpmd/entry.cpp openpmd/meshes.cpp openpmd/record_names.cpp openpmd/species.cpp)
target_link_libraries(jitstager_openpmd PUBLIC jitstager_grid)

if(ADIOS2_FOUND)
  add_library(jitstager_adios2 STATIC adios2/entries.cpp)
  target_link_libraries(jitstager_adios2 PUBLIC jitstager_openpmd adios2::cxx)
  add_executable(jitstager-read-bp adios2/reader_main.cpp)
  target_link_libraries(jitstager-read-bp PRIVATE jitstager_adios2)
endif()

add_library(jitstager_files STATIC
  files/checksum.cpp files/file_series.cpp files/journal.cpp files/seal.cpp
  files/step_header.cpp files/step_source.cpp files/step_summary.cpp files/storage.cpp
  files/shared_file.cpp files/step_data.cpp files/units.cpp
  files/frame_address.cpp files/own_steps.cpp files/packed_step.cpp files/side_file.cpp files/stored_profile.cpp
  files/export/measures.cpp files/stored_step.cpp files/stripe_writer.cpp
  files/dump/binary_dump.cpp files/dump/byte_stream.cpp files/dump/dump_header.cpp
  files/dump/dump_reader.cpp files/dump/lazy_rows.cpp files/dump/pipe_set.cpp
  files/dump/plain_text.cpp files/dump/text_dump.cpp files/dump/text_frames.cpp
  files/dump/text_rows.cpp files/dump/word_forms.cpp files/dump/xyz.cpp files/dump/xyz_comment.cpp
  files/dump/yaml_document.cpp files/dump/yaml_dump.cpp
  files/export/csv.cpp files/export/dump.cpp files/export/h5md.cpp files/export/netcdf.cpp
  files/export/openpmd.cpp files/export/particle_rows.cpp files/export/topology.cpp
  files/hdf5/compression.cpp files/hdf5/meshes.cpp files/hdf5/node.cpp files/hdf5/provenance.cpp
  files/hdf5/step_writer.cpp files/hdf5/write_driver.cpp
  files/openpmd/bp_reader.cpp files/openpmd/hdf5_reader.cpp files/openpmd/series_reader.cpp)
# NetCDF is loaded at run time (see netcdf.cpp), by the name that a linker would have recorded.
pkg_check_modules(NETCDF REQUIRED netcdf)
list(GET NETCDF_LINK_LIBRARIES 0 netcdf_library)
file(REAL_PATH ${netcdf_library} netcdf_library)
string(REGEX MATCH "libnetcdf\\.so\\.[0-9]+" netcdf_soname ${netcdf_library})
target_compile_definitions(jitstager_files PRIVATE JITSTAGER_NETCDF_SONAME="${netcdf_soname}")
find_path(NETCDF_HEADERS netcdf.h HINTS ${NETCDF_INCLUDEDIR} REQUIRED)
target_include_directories(jitstager_files SYSTEM PRIVATE ${NETCDF_HEADERS})
# The parallel build of HDF5 includes mpi.h, though no file is opened through MPI.
target_link_libraries(jitstager_files
  PUBLIC jitstager_openpmd
  PRIVATE PkgConfig::ARCHIVE PkgConfig::HDF5 PkgConfig::YAML PkgConfig::ZLIB PkgConfig::ZSTD
          MPI::MPI_CXX)
