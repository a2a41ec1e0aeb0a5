add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-restrict)  # GCC 12 finds overlaps in std::string that are not there.
  add_compile_options(-Wno-subobject-linkage)  # GCC takes a source in a joint unit for a header.
endif()
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(STAGE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

# Compiles the sources of each folder as one unit, which takes a quarter of the time. So the names in
# a folder's anonymous namespaces must differ.
function(stage_join_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${STAGE_JOIN_SOURCES}
                                             UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    # Clang's analyzer looks into the sources that a unit includes only if its name has this word.
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP UnifiedSource_${group})
  endforeach()
endfunction()

# Makes the library stage_FOLDER from FOLDER's sources; further arguments are what it links.
#
# Each layer's include path holds a link to that folder alone, so a file can include only its own
# layer and those that it links.
function(stage_add_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/cli/main.cc)
  set(include_root ${PROJECT_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${include_root}/${folder} SYMBOLIC)

  add_library(stage_${folder} STATIC ${sources})
  target_include_directories(stage_${folder} PUBLIC ${include_root})
  target_link_libraries(stage_${folder} ${ARGN})
  stage_join_sources(stage_${folder})
endfunction()
