find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context filesystem)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)

find_package(PkgConfig REQUIRED)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy>=1.0)
pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing>=2.1)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd>=1.4)

# yaml-cpp has had a namespace only since 0.8.
if(TARGET yaml-cpp::yaml-cpp)
  set(STAGE_YAML_TARGET yaml-cpp::yaml-cpp)
else()
  set(STAGE_YAML_TARGET yaml-cpp)
endif()

# xxHash picks AVX2 or AVX-512 at run time only if it was built with its dispatcher.
include(CheckCXXSymbolExists)
include(CMakePushCheckState)
cmake_push_check_state(RESET)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::xxhash)
check_cxx_symbol_exists(XXH3_128bits_dispatch xxh_x86dispatch.h STAGE_HAVE_XXH_DISPATCH)
cmake_pop_check_state()
