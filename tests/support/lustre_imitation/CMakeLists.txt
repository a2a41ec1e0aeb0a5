find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(fuse3 REQUIRED IMPORTED_TARGET fuse3>=3.10)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(lustre_imitation ${sources})
target_link_libraries(lustre_imitation PRIVATE PkgConfig::fuse3 Threads::Threads)
stage_join_sources(lustre_imitation)
set_target_properties(lustre_imitation PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# libfuse 3.12 began to cap its threads at 10, and only its new interface can raise that.
if(fuse3_VERSION VERSION_GREATER_EQUAL 3.12)
  target_compile_definitions(lustre_imitation PRIVATE FUSE_USE_VERSION=312)
else()
  target_compile_definitions(lustre_imitation PRIVATE FUSE_USE_VERSION=35)
endif()
