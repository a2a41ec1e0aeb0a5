add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-restrict)  # GCC 12 finds overlaps in std::string that are not there.
endif()
if(STAGE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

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
endfunction()
