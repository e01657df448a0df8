# What the thin command needs to talk to a run. It links neither MPI nor HDF5.
add_library(jitstager_control STATIC
  control/command_server.cpp control/commands.cpp control/launch.cpp control/schedule.cpp)
target_link_libraries(jitstager_control PUBLIC jitstager_transport)

add_library(jitstager_scheduler STATIC scheduler/scheduler.cpp scheduler/stack.cpp)
target_link_libraries(jitstager_scheduler PUBLIC jitstager_control jitstager_jit_front)

add_library(jitstager_pipeline STATIC
  pipeline/annex.cpp pipeline/cook.cpp pipeline/deliberation.cpp pipeline/kernel_shelf.cpp
  pipeline/ledger.cpp pipeline/proposal.cpp pipeline/recover.cpp pipeline/step_sink.cpp
  pipeline/tally.cpp pipeline/whole_step.cpp)
target_link_libraries(jitstager_pipeline PUBLIC
  jitstager_files jitstager_scheduler jitstager_specializer)

add_executable(jitstager-stage
  service/coordinator.cpp service/council.cpp service/inquiry.cpp service/main.cpp
  service/mpi_cohort.cpp service/notes.cpp service/pull.cpp service/roster.cpp service/service.cpp
  service/share.cpp service/swap_desk.cpp service/tap_server.cpp)
target_link_libraries(jitstager-stage PRIVATE jitstager_pipeline MPI::MPI_CXX)
add_dependencies(jitstager-stage jitstager-vet)
