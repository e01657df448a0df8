# libfabric is loaded at run time (see fabric_library.hpp), so only its headers are used here.
add_library(jitstager_transport STATIC
  transport/call.cpp transport/channel.cpp transport/domain.cpp transport/endpoint.cpp
  transport/fabric_library.cpp
  transport/memory_file.cpp)
target_include_directories(jitstager_transport SYSTEM PUBLIC ${FABRIC_INCLUDE_DIRS})
target_link_libraries(jitstager_transport PUBLIC jitstager_wire PkgConfig::SODIUM)

add_library(jitstager_tap STATIC
  array_output.cpp array_reader.cpp backlog.cpp buffer.cpp buffer_pool.cpp progress_thread.cpp
  async_compiler.cpp job_id.cpp held_blocks.cpp lazy_input.cpp pending_block.cpp stager_link.cpp
  step_input.cpp tap.cpp tap_session.cpp)
target_link_libraries(jitstager_tap PUBLIC jitstager_transport jitstager_jit_front)

add_library(smarttap SHARED api.cpp array_api.cpp)
target_link_libraries(smarttap PRIVATE jitstager_tap)
target_link_options(smarttap PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map ${no_undefined} -Wl,-z,nodelete)
set_target_properties(smarttap PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
foreach(file smarttap.h bindings/smarttap.hpp bindings/smarttap.f90)
  publish(${file} include)
endforeach()
target_include_directories(smarttap INTERFACE ${PROJECT_BINARY_DIR}/include)
add_dependencies(smarttap jitstager_jit)
