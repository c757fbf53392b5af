find_package(benchmark REQUIRED)

foreach(variant IN LISTS BETASTAR_VARIANTS)
  add_executable(kernels_${variant} kernels.cpp)
  target_link_libraries(kernels_${variant} PRIVATE core_${variant} benchmark::benchmark)
endforeach()
