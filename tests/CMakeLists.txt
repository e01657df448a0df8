find_package(GTest REQUIRED)
include(GoogleTest)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# The fuzz targets' bodies also run in the seeded tests.
add_library(fuzz_bodies OBJECT formats/fuzz/bodies.cpp)
target_link_libraries(fuzz_bodies PUBLIC jitstager_files)
foreach(name dump frame)
  if(JITSTAGER_FUZZ)
    add_executable(fuzz_${name} formats/fuzz/${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT formats/fuzz/${name}.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE fuzz_bodies)
endforeach()

add_executable(jitstager_tests
  support/workspace.cpp
  formats/dump_test.cpp formats/grid_test.cpp formats/stored_test.cpp formats/wire_test.cpp
  jit/cases_test.cpp jit/kernel_test.cpp jit/stages_test.cpp jit/vetting_test.cpp
  smarttap/tap_test.cpp
  specializer/planner_test.cpp specializer/quantile_test.cpp
  stager/arrays_test.cpp stager/control_test.cpp stager/parts_test.cpp
  stager/faults_test.cpp stager/feedback_test.cpp stager/progress_test.cpp stager/protocol_test.cpp
  stager/scheduler_test.cpp stager/subscribe_test.cpp stager/swap_test.cpp stager/transform_test.cpp
  apps/apply_test.cpp apps/lammps_test.cpp apps/launch_test.cpp apps/replay_test.cpp)
target_compile_options(jitstager_tests PRIVATE -O0)
target_link_libraries(jitstager_tests PRIVATE
  fuzz_bodies jitstager_cli jitstager_mpi jitstager_pipeline jitstager_tap smartsub smarttap GTest::gmock_main)
add_dependencies(jitstager_tests jitstager)
set_target_properties(jitstager_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 7)
# Tests find their data through this link, which keeps the checkout's path out of the binaries.
file(CREATE_LINK ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/source SYMBOLIC)
gtest_discover_tests(jitstager_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

add_executable(jitstager-simulate
  simulator/checker.cpp simulator/fake_blocks.cpp simulator/fake_leader_work.cpp
  simulator/fake_service.cpp simulator/job.cpp simulator/main.cpp simulator/model_run_state.cpp
  simulator/model_snippet.cpp simulator/model_tap.cpp
  simulator/scenario.cpp simulator/seed_run.cpp simulator/world.cpp)
target_link_libraries(jitstager-simulate PRIVATE jitstager_protocol jitstager_tap)
# The sanitizers make a seed many times slower.
if(JITSTAGER_SANITIZE)
  add_test(NAME simulator COMMAND jitstager-simulate 500)
else()
  add_test(NAME simulator COMMAND jitstager-simulate 5000)
  add_test(NAME simulator.messages COMMAND jitstager-simulate --messages)
endif()

# The tests build the examples as an outside project. These are for the linter.
add_library(examples OBJECT ../apps/examples/taps/drift.cpp toolbox/wrapper.cpp)
target_link_libraries(examples PRIVATE smarttap)
set_target_properties(examples PROPERTIES UNITY_BUILD OFF)
if(TARGET smarttap_adios2)
  add_executable(drift_adios2 ../apps/examples/taps/drift_adios2.cpp)
  target_link_libraries(drift_adios2 PRIVATE adios2::cxx)
endif()

# Each file of `runs` is a test of its own, as they mostly wait for deadlines and can do so side by side.
foreach(path readers toolbox runs/test_clusters.py runs/test_compiler.py runs/test_deadlines.py runs/test_guest.py
             runs/test_identity.py runs/test_measures.py runs/test_options.py runs/test_own_lammps.py runs/test_selecting.py
             runs/test_steering.py runs/test_warnings.py
             runs/test_warpx.py)
  string(REGEX REPLACE "/test_(.*)\\.py" ".\\1" name ${path})
  add_test(NAME ${name}
    COMMAND sh -c "exec \"\${JITSTAGER_PYTHON:-python3}\" -B -m pytest -q -rs -p no:cacheprovider \"$0\""
            ${CMAKE_CURRENT_SOURCE_DIR}/${path})
  set_tests_properties(${name} PROPERTIES COST 100 ENVIRONMENT JITSTAGER_BUILD=${PROJECT_BINARY_DIR})
endforeach()
