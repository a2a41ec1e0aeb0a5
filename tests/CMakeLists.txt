find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cc)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_executable(stage_tests ${test_sources} ${support_sources})
target_include_directories(stage_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(stage_tests PRIVATE STAGE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(stage_tests PRIVATE stage_cli GTest::gmock GTest::gtest_main PkgConfig::hwy
                                          PkgConfig::zstd)
gtest_discover_tests(stage_tests DISCOVERY_TIMEOUT 60)

add_executable(codec_speed bench/codec_speed.cc)
target_link_libraries(codec_speed PRIVATE stage_core)

add_subdirectory(support/lustre_imitation)
