# Turns core/settings/profiles/NAME.yaml into the entries {"NAME", "text"} of site_profiles.inc, for
# `target` to include. Done while configuring, so that the linters find the file without a build.
function(stage_embed_profiles target)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/settings/profiles/*.yaml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(path IN LISTS files)
    cmake_path(GET path STEM name)
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"yaml(${text})yaml\"},\n")
  endforeach()
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${folder}/site_profiles.inc CONTENT "@entries@" @ONLY)
  # For this file alone, so that the others' command lines stay the same.
  set_property(SOURCE core/settings/profile.cc TARGET_DIRECTORY ${target}
               APPEND PROPERTY INCLUDE_DIRECTORIES ${folder})
endfunction()
