# Generates the .inc files by which `target` learns of files in the source tree, so that a new site,
# check or quota source needs no list to be edited. This is done while configuring, so that the
# linters find the files without a build.

set(STAGE_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)

# Writes a line MACRO(NAME) to `output` for each source that is called `prefix`NAME.cc.
function(stage_list_sources prefix macro output)
  file(GLOB names CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/${prefix}*.cc)
  list(TRANSFORM names REPLACE "^${prefix}(.*)\\.cc$" "${macro}(\\1)\n")
  string(JOIN "" lines ${names})
  file(CONFIGURE OUTPUT ${STAGE_GENERATED_DIR}/${output} CONTENT "@lines@" @ONLY)
endfunction()

# Sets `variable` to the text of the YAML file at `path`, as a C++ string literal.
function(stage_yaml_literal path variable)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  set(${variable} "R\"yaml(${text})yaml\"" PARENT_SCOPE)
endfunction()

function(stage_generate_includes target)
  file(GLOB profiles CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/settings/profiles/*.yaml)
  set(entries "")
  foreach(path IN LISTS profiles)
    cmake_path(GET path STEM name)
    stage_yaml_literal(${path} literal)
    string(APPEND entries "{\"${name}\", ${literal}},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${STAGE_GENERATED_DIR}/site_profiles.inc CONTENT "@entries@" @ONLY)

  stage_yaml_literal(${PROJECT_SOURCE_DIR}/core/layouts/built_in.yaml literal)
  file(CONFIGURE OUTPUT ${STAGE_GENERATED_DIR}/built_in_layouts.inc CONTENT "@literal@" @ONLY)

  stage_list_sources(core/layouts/check_ STAGE_LAYOUT_CHECK layout_checks.inc)
  stage_list_sources(core/space/quota_source_ STAGE_QUOTA_SOURCE quota_sources.inc)
  target_include_directories(${target} PRIVATE ${STAGE_GENERATED_DIR})
endfunction()
