# scripts/package uses this in place of cmake/dependencies.cmake. It makes the same targets from
# Debian's static archives, for a compiler whose sysroot has an older glibc. That compiler must see
# none of this machine's other headers, so it gets a folder of links to the libraries' headers.

set(STAGE_LIBRARIES_ROOT "" CACHE STRING "Where another architecture's packages are unpacked")
set(multiarch ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
set(links ${PROJECT_BINARY_DIR}/libraries)
file(MAKE_DIRECTORY ${links}/linux ${links}/of-machine)
foreach(name boost CLI fmt hwy liburing liburing.h linux/openat2.h linux/time_types.h nlohmann
             openssl rapidjson spdlog xxhash.h yaml-cpp zstd.h zstd_errors.h)
  file(CREATE_LINK /usr/include/${name} ${links}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${STAGE_LIBRARIES_ROOT}/usr/include/${multiarch}/openssl ${links}/of-machine/openssl
     SYMBOLIC)
include_directories(SYSTEM ${links} ${links}/of-machine)

# Without an archive's name, the library is used as headers only.
function(stage_static_library target)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  if(ARGC GREATER 1)
    target_link_libraries(${target} INTERFACE ${STAGE_LIBRARIES_ROOT}/usr/lib/${multiarch}/lib${ARGV1}.a)
  endif()
endfunction()

set(STAGE_YAML_TARGET yaml-cpp::yaml-cpp)
stage_static_library(Boost::context boost_context)
stage_static_library(Boost::filesystem boost_filesystem)
stage_static_library(CLI11::CLI11)
stage_static_library(fmt::fmt)
stage_static_library(Highway::headers)
stage_static_library(nlohmann_json::nlohmann_json)
stage_static_library(OpenSSL::Crypto crypto)
stage_static_library(PkgConfig::liburing uring)
stage_static_library(PkgConfig::rapidjson)
stage_static_library(PkgConfig::xxhash xxhash)
stage_static_library(PkgConfig::zstd zstd)
stage_static_library(spdlog::spdlog)
stage_static_library(yaml-cpp::yaml-cpp yaml-cpp)
add_compile_definitions(FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)

find_package(Threads REQUIRED)
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(-static-libstdc++ -static-libgcc -Wl,--gc-sections,--as-needed)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")  # Arm clusters have pages of 64 KiB.
  add_link_options(-Wl,-z,max-page-size=65536,-z,common-page-size=65536)
endif()
