# Builds with sanitizers, as scripts/sanitize and scripts/fuzz make them. They need Clang.
#
#   address  AddressSanitizer and UndefinedBehaviorSanitizer, libFuzzer's probes, and branch counters
#   thread   ThreadSanitizer
set(STAGE_SANITIZE "" CACHE STRING "Build with sanitizers: address or thread")

# Adds the probes of the chosen sanitizer to `target`. Further arguments are headers to precompile.
function(stage_instrument target)
  if(NOT STAGE_SANITIZE)
    return()
  endif()
  # Instrumented code is slow to compile. This takes away most of the time spent on headers.
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <chrono> <deque> <functional>
                            <map> <memory> <optional> <set> <span> <string> <vector> ${ARGN})
  if(NOT STAGE_SANITIZE STREQUAL "address")
    return()
  endif()
  if(target MATCHES "^stage_(io|policies|core|daemon)$")
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link
                                             -fno-sanitize-coverage=stack-depth,indirect-calls)
  endif()
  if(target MATCHES "^stage_(io|policies|core)$")
    target_compile_options(${target} PRIVATE -fprofile-instr-generate -fcoverage-mapping)
  endif()
  if(target STREQUAL "stage_io")  # The only code that runs on several threads.
    target_compile_options(${target} PRIVATE -fprofile-update=atomic)
  endif()
endfunction()

if(NOT STAGE_SANITIZE)
  return()
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "STAGE_SANITIZE needs Clang")
elseif(STAGE_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fprofile-instr-generate)
elseif(STAGE_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "STAGE_SANITIZE is address or thread, not ${STAGE_SANITIZE}")
endif()
add_compile_options(${sanitizers} -O1 -gline-tables-only -fno-omit-frame-pointer
                    "SHELL:-Xclang -fno-pch-timestamp")
add_link_options(${sanitizers})
# Boost.Context enters a function on one stack and leaves it on another, which the sanitizers' own
# records of frames cannot follow.
set(no_frames -fno-sanitize-thread-func-entry-exit -fsanitize-address-use-after-return=never
              -Wno-unused-command-line-argument)
set_source_files_properties(io/engine/fiber.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS "${no_frames}")
