# Defines JITStager::smarttap and JITStager::smartsub, for C and C++. A project that has enabled
# Fortran also gets JITStager::fortran, the module as its own compiler builds it.
get_filename_component(JITStager_ROOT_DIR "${CMAKE_CURRENT_LIST_DIR}/../../.." REALPATH)

foreach(_jitstager_library smarttap smartsub)
  if(NOT TARGET JITStager::${_jitstager_library})
    add_library(JITStager::${_jitstager_library} SHARED IMPORTED)
    set_target_properties(JITStager::${_jitstager_library} PROPERTIES
      IMPORTED_LOCATION "${JITStager_ROOT_DIR}/lib/lib${_jitstager_library}.so.0"
      INTERFACE_INCLUDE_DIRECTORIES "${JITStager_ROOT_DIR}/include")
  endif()
endforeach()

if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET JITStager::fortran)
  add_library(jitstager_fortran STATIC EXCLUDE_FROM_ALL "${JITStager_ROOT_DIR}/include/smarttap.f90")
  set_target_properties(jitstager_fortran PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    Fortran_MODULE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/jitstager_modules")
  target_include_directories(jitstager_fortran PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/jitstager_modules")
  target_link_libraries(jitstager_fortran PUBLIC JITStager::smarttap)
  add_library(JITStager::fortran ALIAS jitstager_fortran)
endif()
