# The tests of io/ alone, for the compiler of scripts/package. `scripts/test --arm` runs them. Debian's
# GoogleTest library needs a newer glibc than that compiler has, so it is compiled here.
set(google /usr/src/googletest)
set(support ${PROJECT_SOURCE_DIR}/tests/support)
file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
add_executable(io_tests ${sources} ${support}/plain_codec.cc ${support}/scratch.cc
               ${support}/spy_engine.cc)
add_library(google_test STATIC ${google}/googletest/src/gtest-all.cc
            ${google}/googlemock/src/gmock-all.cc ${google}/googlemock/src/gmock_main.cc)
target_include_directories(google_test SYSTEM PUBLIC ${google}/googletest/include
                           ${google}/googlemock/include PRIVATE ${google}/googletest ${google}/googlemock)
target_compile_options(google_test PUBLIC -O0 PRIVATE -w)
target_include_directories(io_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(io_tests PRIVATE stage_io google_test PkgConfig::zstd Threads::Threads)

# qemu can imitate pages of 64 KiB only for a program that maps no library.
add_executable(stage_static ${PROJECT_SOURCE_DIR}/cli/main.cc)
target_link_libraries(stage_static PRIVATE stage_cli -static)
target_link_libraries(io_tests PRIVATE -static)
set_source_files_properties(codec_test.cc ${support}/plain_codec.cc PROPERTIES COMPILE_OPTIONS -O2)
