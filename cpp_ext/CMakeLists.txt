cmake_minimum_required(VERSION 3.10)
project(edgeguard LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(sources
  inputs/flows.cpp inputs/frames.cpp inputs/host_features.cpp inputs/hosts.cpp
  inputs/link_features.cpp inputs/links.cpp inputs/traffic.cpp
  kernels/choose.cpp kernels/isa/portable.cpp
  model/load.cpp model/plan.cpp model/weights.cpp
  stream/begin.cpp stream/decide.cpp stream/execute.cpp stream/recording.cpp
  stream/remember.cpp stream/saved_state.cpp stream/stream.cpp)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  list(APPEND sources kernels/isa/avx2.cpp kernels/isa/avx512.cpp)
  set_source_files_properties(kernels/isa/avx2.cpp PROPERTIES COMPILE_FLAGS "-mavx2 -mfma")
  set_source_files_properties(kernels/isa/avx512.cpp PROPERTIES
    COMPILE_FLAGS "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  list(APPEND sources kernels/isa/neon.cpp kernels/isa/neon_dot.cpp)
endif()

add_library(edgeguard SHARED ${sources})
target_include_directories(edgeguard PUBLIC include PRIVATE .)
# No exceptions, RTTI or guarded statics, so the library needs only libc and libm.
target_compile_options(edgeguard PRIVATE
  -std=c++17 -Wall -Wextra -fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden
  -fno-math-errno -ffp-contract=fast -fno-strict-aliasing)
target_link_libraries(edgeguard PRIVATE -Wl,--as-needed m)

if(SKBUILD)
  install(TARGETS edgeguard LIBRARY DESTINATION edgeguard_runtime)
  install(DIRECTORY ./ DESTINATION edgeguard_export/cpp_ext)
else()
  install(TARGETS edgeguard LIBRARY DESTINATION lib)
  install(FILES include/edgeguard.h DESTINATION include)
endif()
