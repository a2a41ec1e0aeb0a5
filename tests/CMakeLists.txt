find_package(GTest REQUIRED)
include(GoogleTest)

# What the tests share with the fuzzer.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc fuzz/*.cc)
list(FILTER support_sources EXCLUDE REGEX "(_test|/fuzz/main)\\.cc$")
add_library(stage_support STATIC ${support_sources})
target_include_directories(stage_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(stage_support PUBLIC STAGE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(stage_support PUBLIC stage_cli GTest::gmock Highway::headers PkgConfig::zstd)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cc)
add_executable(stage_tests ${test_sources})
target_link_libraries(stage_tests PRIVATE stage_support GTest::gtest_main)
# The tests take longer to optimise than to run. Their rigs do see much data.
target_compile_options(stage_tests PRIVATE -O0)
target_compile_options(stage_support PRIVATE -O1)
# The linker keeps the first copy of each inline function, so the optimised copies must come first.
target_link_options(stage_tests PRIVATE LINKER:--whole-archive $<TARGET_FILE:stage_core>
                    $<TARGET_FILE:stage_io> $<TARGET_FILE:stage_cli> $<TARGET_FILE:stage_support>
                    LINKER:--no-whole-archive)
if(NOT STAGE_SANITIZE)
  # This halves the time to compile a test. In optimised code it makes GCC 12 warn falsely.
  target_precompile_headers(stage_tests PRIVATE <gmock/gmock.h> <fmt/format.h> <nlohmann/json.hpp>
                            <algorithm> <chrono> <deque> <filesystem> <random> <span>)
  gtest_discover_tests(stage_tests DISCOVERY_TIMEOUT 60)
endif()

stage_instrument(stage_support <fmt/format.h> <nlohmann/json.hpp>)
stage_instrument(stage_tests <gmock/gmock.h>)

# Every build compiles these two, so that they are linted. Only sanitized ones link them.
set(STAGE_REPORTS_DIR ${PROJECT_BINARY_DIR}
    CACHE PATH "Where sanitized programs leave their reports and branch counts")
add_library(sanitizer_options OBJECT support/sanitizers/options.cc)
target_compile_definitions(sanitizer_options PRIVATE STAGE_REPORTS_DIR="${STAGE_REPORTS_DIR}")
add_library(fuzz_main OBJECT fuzz/main.cc)
target_link_libraries(fuzz_main PUBLIC stage_support)
if(STAGE_SANITIZE)
  target_sources(stage PRIVATE $<TARGET_OBJECTS:sanitizer_options>)
  target_link_libraries(stage_tests PRIVATE sanitizer_options)
endif()
if(STAGE_SANITIZE STREQUAL "address")
  add_executable(stage_fuzz)
  target_link_libraries(stage_fuzz PRIVATE fuzz_main -fsanitize=fuzzer)
endif()

add_executable(codec_speed bench/codec_speed.cc)
target_link_libraries(codec_speed PRIVATE stage_core)

add_subdirectory(support/lustre_imitation)
if(STAGE_SANITIZE)  # It is a rig, and every request of a test would wait for its checks.
  target_compile_options(lustre_imitation PRIVATE -fno-sanitize=all)
  target_link_options(lustre_imitation PRIVATE -fno-sanitize=all -fno-profile-instr-generate)
endif()
