# What the thin command needs to talk to a run. It links neither MPI nor HDF5.
add_library(jitstager_control STATIC
  control/command_server.cpp control/commands.cpp control/schedule.cpp
  control/transforms.cpp)
target_link_libraries(jitstager_control PUBLIC jitstager_grid jitstager_transport)

# The stages that a step goes through, and the run's directory. None of it uses MPI.
add_library(jitstager_pipeline STATIC
  control/launch.cpp
  scheduler/scheduler.cpp scheduler/stack.cpp
  transform/binning.cpp transform/bonds.cpp transform/chain.cpp transform/clusters.cpp
  transform/communicator.cpp
  transform/context.cpp transform/index.cpp transform/neighbours.cpp transform/partition.cpp
  transform/rdf.cpp transform/sort.cpp transform/space.cpp
  compactor/flush.cpp compactor/queue.cpp compactor/reduce.cpp
  cook/cook.cpp cook/cook_cells.cpp cook/kernel_cache.cpp cook/reader_filter.cpp
  cook/step_metadata.cpp
  features/auxiliary_datasets.cpp features/feature_reduction.cpp features/whole_step.cpp
  store/compressed_chunks.cpp store/pack_space.cpp store/pair_kernel.cpp store/part_files.cpp
  store/shared_tables.cpp store/step_sink.cpp store/storer.cpp store/weights.cpp
  run/alert_log.cpp run/maintenance.cpp run/openpmd_series.cpp run/operator_history.cpp run/proposal.cpp
  run/recover.cpp run/run_lock.cpp run/run_state.cpp run/spilled_steps.cpp run/step_index.cpp
  run/step_validator.cpp
  live/raw_steps.cpp live/subscriber_cache.cpp live/subscription.cpp)
target_link_libraries(jitstager_pipeline
  PUBLIC jitstager_control jitstager_files jitstager_jit_front jitstager_specializer
  PRIVATE PkgConfig::HIGHWAY)

add_library(jitstager_protocol STATIC
  protocol/feature_coordinator.cpp protocol/leader.cpp protocol/leader_session.cpp
  protocol/peer_messages.cpp protocol/progress_monitor.cpp protocol/quantile_round.cpp
  protocol/shard_session.cpp protocol/stager_protocol.cpp protocol/subtree_reports.cpp
  protocol/swap_coordinator.cpp protocol/tap_table.cpp)
target_link_libraries(jitstager_protocol PUBLIC jitstager_pipeline)

add_library(jitstager_mpi STATIC service/mpi_group.cpp service/watchdog.cpp)
target_link_libraries(jitstager_mpi PUBLIC jitstager_protocol MPI::MPI_CXX)

add_executable(jitstager-stage
  service/block_store.cpp service/client_commands.cpp service/leader_work.cpp service/main.cpp
  service/service.cpp service/tap_server.cpp)
target_link_libraries(jitstager-stage PRIVATE jitstager_mpi)
add_dependencies(jitstager-stage jitstager-vet)
