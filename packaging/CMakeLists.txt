# What `cmake --install` lays out around the program.

add_executable(write_man_pages write_man_pages.cc)
target_link_libraries(write_man_pages PRIVATE stage_cli)
target_compile_definitions(write_man_pages PRIVATE STAGE_VERSION="${PROJECT_VERSION}")
set(pages ${CMAKE_CURRENT_BINARY_DIR}/man1)
add_custom_command(OUTPUT ${pages}/stage.1 DEPENDS write_man_pages VERBATIM
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${pages}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${pages}
  COMMAND write_man_pages ${pages})
add_custom_target(man_pages ALL DEPENDS ${pages}/stage.1)

set(share ${CMAKE_INSTALL_DATADIR})
install(DIRECTORY ${pages} TYPE MAN)
install(FILES stage.bash DESTINATION ${share}/bash-completion/completions RENAME stage)
install(FILES stage.zsh DESTINATION ${share}/zsh/site-functions RENAME _stage)
install(FILES module.lua DESTINATION ${share}/modulefiles/stage RENAME ${PROJECT_VERSION}.lua)
install(FILES module.tcl DESTINATION ${share}/modulefiles/stage RENAME ${PROJECT_VERSION})
install(FILES ../CHANGELOG.md ../LICENSE ../README.md stage.service TYPE DOC)
install(DIRECTORY ../docs ../examples TYPE DOC)
install(PROGRAMS ../scripts/unpack.py DESTINATION ${CMAKE_INSTALL_DOCDIR}/scripts)
