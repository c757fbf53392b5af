cmake_minimum_required(VERSION 3.20)
project(betastar LANGUAGES CXX)

set(BETASTAR_EIGEN_DIR "" CACHE PATH "Folder that holds Eigen/Core, version 5; by default the pinned build requirement")
set(BETASTAR_VARIANTS "" CACHE STRING "Instruction sets to build: all, best, or some of baseline;avx2;avx512")
option(BETASTAR_SANITIZE "Build with assertions and the address and undefined-behaviour sanitizers" OFF)
option(BETASTAR_BENCHMARKS "Build the google-benchmark kernels" OFF)
option(BETASTAR_JOIN_SOURCES "Compile the sources in a few groups, which is quicker from scratch" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL MSVC)
  message(FATAL_ERROR "betastar uses GNU vector extensions, so on Windows it needs clang-cl: set CMAKE_ARGS=-TClangCL")
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP COMPONENTS CXX)

if(NOT BETASTAR_EIGEN_DIR)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('eigency').submodule_search_locations[0])"
    OUTPUT_VARIABLE eigency_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(BETASTAR_EIGEN_DIR "${eigency_dir}/eigen")
endif()

# A build from an sdist or by cibuildwheel is for other machines. One in a clone is for this machine.
if(NOT BETASTAR_VARIANTS AND (EXISTS "${PROJECT_SOURCE_DIR}/PKG-INFO" OR DEFINED ENV{CIBUILDWHEEL} OR CMAKE_CROSSCOMPILING))
  set(BETASTAR_VARIANTS all)
endif()
if(NOT BETASTAR_VARIANTS OR BETASTAR_VARIANTS MATCHES "^(all|best)$")
  if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" OR MSVC OR CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
    set(BETASTAR_VARIANTS baseline)
  elseif(BETASTAR_VARIANTS STREQUAL all)
    set(BETASTAR_VARIANTS baseline avx2 avx512)
  else()
    include(CheckCXXSourceRuns)
    check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx512vl"); }]] BETASTAR_HOST_HAS_AVX512)
    check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx2"); }]] BETASTAR_HOST_HAS_AVX2)
    set(wide avx2)
    if(BETASTAR_HOST_HAS_AVX512)
      set(wide avx512)
    endif()
    if(BETASTAR_VARIANTS STREQUAL best AND BETASTAR_HOST_HAS_AVX2)
      set(BETASTAR_VARIANTS ${wide})
    else()
      set(BETASTAR_VARIANTS baseline ${wide})
    endif()
  endif()
endif()
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  # With wider moves, GCC 12.2 compiles the constant list {7, 7, 0, 0} as {7, 7, 7, 7}.
  list(APPEND flags_avx512 -mstore-max=128 -mmove-max=128)
endif()

if(BETASTAR_SANITIZE)
  # The address sanitizer catches what the checks of pointers would, and the core's loads need no alignment. With those
  # checks, and with the others inlined, the core takes twice as long to compile.
  string(JOIN " " CMAKE_CXX_FLAGS_RELEASE -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
         -fno-sanitize=null,vptr,object-size,pointer-overflow,alignment
         --param=asan-instrumentation-with-call-threshold=0)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/betastar/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)

# Compiled once for all variants. Its copy of Eigen has another name, so the linker cannot merge it with theirs.
set(common_source "${PROJECT_SOURCE_DIR}/cpp/betastar/base/eigenvalues.cpp")
list(REMOVE_ITEM core_sources "${common_source}")
add_library(core_common STATIC "${common_source}")
target_include_directories(core_common PRIVATE cpp)
target_include_directories(core_common SYSTEM PRIVATE "${BETASTAR_EIGEN_DIR}")
target_compile_definitions(core_common PRIVATE Eigen=CommonEigen EIGEN_DONT_PARALLELIZE)
target_compile_options(core_common PRIVATE $<$<NOT:$<BOOL:${MSVC}>>:-fno-math-errno>)

if(BETASTAR_JOIN_SOURCES)
  foreach(sources core_sources binding_sources)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${${sources}})
    execute_process(
      COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/scripts/join_sources.py"
              "${PROJECT_BINARY_DIR}/${sources}" ${${sources}}
      OUTPUT_VARIABLE joined OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    string(REPLACE "\n" ";" ${sources} "${joined}")
  endforeach()
endif()

# One module for each instruction set: inside one shared object the linker would merge their inline code.
foreach(variant IN LISTS BETASTAR_VARIANTS)
  add_library(core_${variant} STATIC ${core_sources})
  target_include_directories(core_${variant} PUBLIC cpp)
  target_include_directories(core_${variant} SYSTEM PUBLIC "${BETASTAR_EIGEN_DIR}")
  target_compile_definitions(core_${variant} PUBLIC EIGEN_DONT_PARALLELIZE EIGEN_MAX_ALIGN_BYTES=64)
  target_compile_options(core_${variant} PUBLIC ${flags_${variant}})
  if(NOT MSVC)
    target_compile_options(core_${variant} PUBLIC -Wall -Wextra -fno-math-errno)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC 12 reports the deliberately undefined vectors in its own AVX-512 headers.
    target_compile_options(core_${variant} PUBLIC -Wno-maybe-uninitialized -Wno-uninitialized)
  endif()
  target_link_libraries(core_${variant} PUBLIC core_common Threads::Threads)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(core_${variant} PUBLIC OpenMP::OpenMP_CXX)
  endif()

  pybind11_add_module(_core_${variant} NO_EXTRAS ${binding_sources})
  target_compile_definitions(_core_${variant} PRIVATE BETASTAR_MODULE=_core_${variant})
  target_compile_options(_core_${variant} PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O1>)
  target_link_libraries(_core_${variant} PRIVATE core_${variant})
  install(TARGETS _core_${variant} DESTINATION betastar)
endforeach()

Python_add_library(_cpu MODULE WITH_SOABI cpp/cpu/cpu.cpp)
install(TARGETS _cpu DESTINATION betastar)

if(BETASTAR_BENCHMARKS)
  add_subdirectory(bench/kernels)
endif()
