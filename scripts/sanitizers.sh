# shellcheck shell=bash
# What scripts/sanitize and scripts/fuzz share. Comes after packages.sh.

llvm=${STAGE_LLVM_VERSION:-22}

# build_sanitized KIND TARGET...: builds in $build. Its programs report in the folder $reports.
build_sanitized() {
  need_build_packages
  need_test_libraries
  need_packages "clang-$llvm" "libclang-rt-$llvm-dev" "lld-$llvm" "llvm-$llvm"
  build=build-$1
  # Some tests run the program as other users, who may be unable to reach the checkout.
  reports=/tmp/stage-reports-$EUID-$(cksum <<<"$PWD" | cut -d ' ' -f 1)-$1
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_CXX_COMPILER="clang++-$llvm" -DCMAKE_CXX_COMPILER_LAUNCHER="$(type -P ccache)" \
    -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld -DSTAGE_BUILD_TESTS=ON -DSTAGE_SANITIZE="$1" \
    -DSTAGE_REPORTS_DIR="$reports" >/dev/null
  cmake --build "$build" --target "${@:2}" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}
