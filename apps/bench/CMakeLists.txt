foreach(file afterwards.py ovito_select.py peers/arrays.py peers/by_hand.c peers/by_hand.h
             peers/warpx_outputs.py in_best_order.c ../examples/cookbook/crack.c
             ../examples/cookbook/health.c ../examples/cookbook/trapped.c)
  embed_text(${CMAKE_CURRENT_SOURCE_DIR}/${file})
endforeach()

# What the peers' own programs use too.
add_library(jitstager_measuring STATIC atoms.cpp peers/compiled.cpp results.cpp)
target_link_libraries(jitstager_measuring PUBLIC jitstager_jobs)

add_executable(jitstager-bench
  allocations.cpp apply.cpp compactor.cpp faults.cpp feedback.cpp main.cpp marshal.cpp melt.cpp
  metadata.cpp programs.cpp replay.cpp scale.cpp schedule.cpp specialize.cpp swap.cpp tapped_run.cpp
  transforms.cpp ttd.cpp peers/kernels.cpp peers/lammps.cpp peers/peer.cpp peers/peers.cpp peers/transports.cpp
  peers/warpx.cpp)
target_link_libraries(jitstager-bench PRIVATE jitstager_launcher jitstager_measuring)
add_dependencies(jitstager-bench jitstager)

add_executable(jitstager-metadata-server metadata_server.cpp)
target_link_libraries(jitstager-metadata-server PRIVATE jitstager_mpi jitstager_pipeline)

add_executable(jitstager-peer-hdf5 peers/hdf5_main.cpp)
target_link_libraries(jitstager-peer-hdf5 PRIVATE jitstager_measuring PkgConfig::HDF5 MPI::MPI_CXX)

set(programs chimera metadata-server flash gtc matrix peer-hdf5 phased)
if(ADIOS2_FOUND)
  add_executable(jitstager-peer-adios2 peers/adios2_main.cpp)
  target_link_libraries(jitstager-peer-adios2 PRIVATE adios2::cxx jitstager_measuring)
  list(APPEND programs peer-adios2)
endif()
list(TRANSFORM programs PREPEND jitstager-)
add_dependencies(jitstager-bench ${programs})
# The target `jitstager` leaves them out, and can be installed without them.
install(TARGETS jitstager-bench ${programs} DESTINATION libexec OPTIONAL)
