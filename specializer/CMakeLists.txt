add_library(jitstager_specializer STATIC
  kernel_planner.cpp filter_stages.cpp placement_planner.cpp quantile_search.cpp statistics.cpp top_search.cpp)
target_link_libraries(jitstager_specializer PUBLIC jitstager_features PRIVATE PkgConfig::GMP)
