cmake_minimum_required(VERSION 3.20)
project(stage VERSION 0.2.0 LANGUAGES CXX)

option(STAGE_BUILD_TESTS "Build the tests and their rigs" OFF)
option(STAGE_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
option(STAGE_JOIN_SOURCES "Compile each folder as one unit" ON)
option(STAGE_STATIC_LIBRARIES "Link all but glibc statically, as scripts/package does" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
if(STAGE_STATIC_LIBRARIES)
  include(packaging/static_libraries.cmake)
else()
  include(cmake/dependencies.cmake)
endif()
include(cmake/layers.cmake)
include(cmake/generated_includes.cmake)
include(cmake/sanitizers.cmake)

stage_add_layer(io
  PUBLIC Boost::filesystem fmt::fmt
  PRIVATE Boost::context Highway::headers OpenSSL::Crypto PkgConfig::liburing PkgConfig::xxhash
          PkgConfig::zstd Threads::Threads)
# These files are compiled for vector instructions that the CPU may lack, so each is a unit of its own.
set_source_files_properties(io/codec/kernels.cc io/base/wide_hash_avx2.cc io/base/wide_hash_avx512.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set_property(SOURCE io/base/wide_hash_avx2.cc PROPERTY COMPILE_OPTIONS -mavx2)
  # GCC 12 warns of its own AVX-512 headers.
  set_property(SOURCE io/base/wide_hash_avx512.cc PROPERTY COMPILE_OPTIONS -mavx512f -w)
endif()
stage_add_layer(policies)
stage_add_layer(core
  PUBLIC stage_io stage_policies nlohmann_json::nlohmann_json
  PRIVATE ${STAGE_YAML_TARGET} PkgConfig::rapidjson PkgConfig::zstd)
stage_generate_includes(stage_core)
stage_add_layer(daemon PUBLIC stage_core)
stage_add_layer(cli PUBLIC stage_daemon PRIVATE CLI11::CLI11 spdlog::spdlog)
target_compile_definitions(stage_cli PRIVATE STAGE_VERSION="${PROJECT_VERSION}")

stage_instrument(stage_io <fmt/format.h>)
stage_instrument(stage_policies)
foreach(layer stage_core stage_daemon stage_cli)
  stage_instrument(${layer} <fmt/format.h> <nlohmann/json.hpp>)
endforeach()

add_executable(stage cli/main.cc)
target_link_libraries(stage PRIVATE stage_cli)
# An installed program must still find libraries that are not the system's, such as conda's.
set_target_properties(stage PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS stage)
add_subdirectory(packaging)

if(STAGE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
elseif(STAGE_STATIC_LIBRARIES AND EXISTS /usr/src/googletest)
  add_subdirectory(tests/io EXCLUDE_FROM_ALL)
endif()
