# The installed tree has the build's layout, and no path in it is absolute, so it can be moved.
install(TARGETS jitstager DESTINATION bin)
install(TARGETS smarttap smartsub jitstager_jit DESTINATION lib)
install(TARGETS jitstager-apply jitstager-lammps-rank jitstager-relay jitstager-stage
                jitstager-ticker jitstager-tools jitstager-vet jitstager-view DESTINATION libexec)
install(DIRECTORY ../builtin ../examples DESTINATION share/jitstager USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/jitstager RENAME copyright)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/jitstager)

include(CMakePackageConfigHelpers)
set(made ${CMAKE_CURRENT_BINARY_DIR})
write_basic_package_version_file(${made}/JITStagerConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
publish(${made}/JITStagerConfigVersion.cmake lib/cmake/JITStager)
publish(JITStagerConfig.cmake lib/cmake/JITStager)
foreach(library smarttap smartsub)
  configure_file(library.pc.in ${library}.pc @ONLY)
  publish(${made}/${library}.pc lib/pkgconfig)
endforeach()

# A wheel has the tree inside the Python package; otherwise the package is inside the tree.
set(packages lib/python3/dist-packages)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${packages})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/apps/python/jitstager
     ${PROJECT_BINARY_DIR}/${packages}/jitstager SYMBOLIC)
set(JITSTAGER_PYTHON_DIR ${packages} CACHE STRING "Where in the prefix the Python package goes")
target_compile_definitions(jitstager-tools PRIVATE JITSTAGER_PYTHON_DIR="${JITSTAGER_PYTHON_DIR}")
if(NOT SKBUILD)
  install(DIRECTORY ../python/jitstager DESTINATION ${JITSTAGER_PYTHON_DIR}
          PATTERN __pycache__ EXCLUDE)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME jitstager)
set(CPACK_PACKAGE_CONTACT "The JITStager authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Filters a simulation's output with C compiled as it runs")
set(CPACK_PACKAGE_DESCRIPTION "Taps for C, C++, Fortran, Python and LAMMPS, and the stagers that store their steps.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# No binary names these: the two libraries are loaded at run time, and mpirun is a program.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfabric1, libnetcdf19, openmpi-bin")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3-numpy")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, lammps-examples, python3-mpi4py, python3-pandas")
include(CPack)
