# What the thin command needs to talk to a run. It links neither MPI nor HDF5.
add_library(jitstager_control STATIC
  control/command_server.cpp control/commands.cpp control/progress_monitor.cpp
  control/schedule.cpp control/transforms.cpp)
target_link_libraries(jitstager_control PUBLIC jitstager_grid jitstager_transport)

add_library(jitstager_scheduler STATIC scheduler/scheduler.cpp scheduler/stack.cpp)
target_link_libraries(jitstager_scheduler PUBLIC jitstager_control jitstager_jit_front)

add_library(jitstager_transform STATIC
  transform/binning.cpp transform/bonds.cpp transform/chain.cpp transform/index.cpp
  transform/neighbours.cpp transform/partition.cpp transform/sort.cpp transform/space.cpp
  transform/team.cpp transform/workshop.cpp)
target_link_libraries(jitstager_transform
  PUBLIC jitstager_control jitstager_files jitstager_specializer PRIVATE PkgConfig::HIGHWAY)

add_library(jitstager_compactor STATIC compactor/flush.cpp compactor/queue.cpp)
target_link_libraries(jitstager_compactor PUBLIC jitstager_transform)

add_library(jitstager_pipeline STATIC
  control/launch.cpp
  pipeline/annex.cpp pipeline/cook.cpp pipeline/cook_cells.cpp pipeline/custody.cpp
  pipeline/deliberation.cpp pipeline/errand.cpp pipeline/kernel_shelf.cpp pipeline/ledger.cpp
  pipeline/pack_space.cpp pipeline/pair_kernel.cpp pipeline/proposal.cpp pipeline/recover.cpp
  pipeline/review.cpp pipeline/sieve.cpp pipeline/simulation_index.cpp pipeline/spilled_steps.cpp
  pipeline/step_sink.cpp pipeline/storer.cpp
  pipeline/tally.cpp pipeline/tenure.cpp pipeline/weights.cpp pipeline/whole_step.cpp)
target_link_libraries(jitstager_pipeline PUBLIC
  jitstager_compactor jitstager_scheduler)

add_library(jitstager_live STATIC live/showcase.cpp live/subscription.cpp)
target_link_libraries(jitstager_live PUBLIC jitstager_pipeline)

add_library(jitstager_cohort STATIC service/mpi_cohort.cpp service/watchdog.cpp)
target_link_libraries(jitstager_cohort PUBLIC jitstager_control MPI::MPI_CXX)

add_executable(jitstager-stage
  service/coordinator.cpp service/council.cpp service/inquiry.cpp service/main.cpp
  service/notes.cpp service/pull.cpp service/roster.cpp service/service.cpp
  service/share.cpp service/swap_desk.cpp service/tap_server.cpp)
target_link_libraries(jitstager-stage PRIVATE jitstager_cohort jitstager_live)
add_dependencies(jitstager-stage jitstager-vet)
