# What programs link: plain values, the cache, and the loader of the module below.
add_library(jitstager_jit_front STATIC
  cache.cpp bound_cell_kernel.cpp cell_records.cpp kernel.cpp parameters.cpp plan.cpp provider.cpp setup.cpp
  block_pass.cpp feature_uses.cpp remembering.cpp summarise.cpp
  vetter.cpp source/absent_values.cpp source/editor_header.cpp source/record_model.cpp)
target_link_libraries(jitstager_jit_front PUBLIC jitstager_features jitstager_grid)

add_executable(jitstager-vet vet_main.cpp)
target_link_libraries(jitstager-vet PRIVATE jitstager_jit_front)

# LLVM's CMake package demands every tool and library that LLVM was built with; two suffice here.
find_program(LLVM_CONFIG REQUIRED NAMES_PER_DIR
             NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config)
execute_process(COMMAND ${LLVM_CONFIG} --version OUTPUT_VARIABLE llvm_version
                OUTPUT_STRIP_TRAILING_WHITESPACE)
require_version(LLVM ${llvm_version} 19 22)
string(REGEX MATCH "^[0-9]+" llvm_major ${llvm_version})
execute_process(COMMAND ${LLVM_CONFIG} --prefix OUTPUT_VARIABLE llvm_prefix
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(LLVM_LIBRARY LLVM-${llvm_major} HINTS ${llvm_prefix}/lib REQUIRED)
find_library(CLANG_LIBRARY clang-cpp HINTS ${llvm_prefix}/lib REQUIRED)

foreach(text kernel_call.h source/kernel_loops.c.in source/kernel_start.c.in source/prelude.c.in
             source/prelude_features.c.in source/prelude_measures.c.in source/prelude_selecting.c.in
             source/editor_header.h.in)
  embed_text(${CMAKE_CURRENT_SOURCE_DIR}/${text})
endforeach()

add_library(jitstager_jit MODULE
  engine/compiler.cpp engine/flatten.cpp engine/fuse.cpp engine/linker.cpp engine/optimise.cpp
  engine/split_filters.cpp engine/target.cpp
  frontend/columns.cpp frontend/condition.cpp
  frontend/diagnostics.cpp frontend/directives.cpp frontend/features.cpp
  frontend/frontend.cpp frontend/inspector.cpp frontend/reach.cpp frontend/roles.cpp
  frontend/rules.cpp frontend/sources.cpp
  sandbox/arithmetic.cpp sandbox/bounds.cpp sandbox/call_graph.cpp sandbox/faults.cpp
  sandbox/frames.cpp sandbox/inline.cpp sandbox/loops.cpp sandbox/promises.cpp sandbox/sandbox.cpp
  sandbox/seal.cpp sandbox/traps.cpp sandbox/vocabulary.cpp
  source/feature_writer.cpp source/kernel_writer.cpp source/maths.cpp source/outputs.cpp
  source/prelude.cpp
  source/snippet_text.cpp source/words.cpp)
target_include_directories(jitstager_jit SYSTEM PRIVATE ${llvm_prefix}/include)
target_link_libraries(jitstager_jit PRIVATE
  jitstager_jit_front ${CLANG_LIBRARY} ${LLVM_LIBRARY} PkgConfig::SLEEF)
# A compilation spends its time inside LLVM's own libraries, and Clang's headers are slow to optimise.
target_compile_options(jitstager_jit PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_options(jitstager_jit PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map ${no_undefined})
# Debian's loader finds LLVM by itself, and a path to LLVM's own folder would hide from cpack which
# package has the library.
if(llvm_prefix MATCHES "^/usr/lib/llvm-")
  set_target_properties(jitstager_jit PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
endif()
add_dependencies(jitstager-vet jitstager_jit)
