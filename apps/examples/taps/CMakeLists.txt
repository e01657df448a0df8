# One small simulation in each language, built as any project outside JITStager would build it:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   jitstager run -e 'x > 50' -o out -- build/drift_c
cmake_minimum_required(VERSION 3.22)
project(Drift LANGUAGES C CXX)

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
endif()

find_package(JITStager 0.1 REQUIRED)

add_executable(drift_c drift.c)
target_link_libraries(drift_c PRIVATE JITStager::smarttap)

add_executable(drift_cpp drift.cpp)
target_compile_features(drift_cpp PRIVATE cxx_std_17)
target_link_libraries(drift_cpp PRIVATE JITStager::smarttap)

if(CMAKE_Fortran_COMPILER)
  add_executable(drift_fortran drift.f90)
  target_link_libraries(drift_fortran PRIVATE JITStager::fortran)
endif()
