# shellcheck shell=bash
# Compiling, with the system's tools or with conda-forge's. Needs packages.sh.

glibc=2.28 # That of RHEL 8.
triple=$(uname -m)-conda-linux-gnu
conda_platform=linux-$(uname -m | sed s/x86_64/64/)
conda_compiler=("sysroot_$conda_platform=$glibc" "gxx_$conda_platform=12.4.0")

# Sets `conda_options` for CMake. The program will need these libraries, so they lie in no cache.
use_conda_toolchain_and_libraries() {
  local cache_dir=${XDG_DATA_HOME:-$HOME/.local/share}/stage
  need_conda_environment toolchain "${conda_compiler[@]}" \
    cmake=4.4.4 ninja=1.13.2 pkg-config=0.29.2 \
    cli11=2.7.2 fmt=12.1.0 libboost-devel=1.91.0 libhwy=1.3.0 liburing=2.14 nlohmann_json=3.12.0 \
    openssl=3.6 rapidjson=1.1.0.post20250205 spdlog=1.17.0 xxhash=0.8.3 yaml-cpp=0.8.0 zstd=1.5.7

  # No header or library of this machine, or of a loaded module, may be found.
  local tools=$cache_dir/toolchain
  unset CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH CXXFLAGS LDFLAGS CMAKE_PREFIX_PATH
  export PATH=$tools/bin:$PATH PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$tools/lib/pkgconfig
  # Some libraries need a newer libgcc than the compiler links with; the one beside them has that.
  # Unlike a RUNPATH, an RPATH wins over the LD_LIBRARY_PATH of whatever module is loaded later.
  # shellcheck disable=SC2034 # For the caller.
  conda_options=(-DCMAKE_CXX_COMPILER="$tools/bin/$triple-g++"
    "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined,--disable-new-dtags"
    -DCMAKE_PREFIX_PATH="$tools" -DCMAKE_FIND_ROOT_PATH="$tools;$tools/$triple/sysroot"
    -DCMAKE_INSTALL_RPATH="$tools/lib" -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}"=ONLY")
}

# use_package_toolchain ARCH: installs what builds the archive for ARCH. It sets `tool`, the prefix
# of the compiler's programs; `sysroot`; `folder`, in which to build; `emulator`, the words that
# start a program of ARCH here; and `package_options` for CMake.
# shellcheck disable=SC2034 # For the caller.
use_package_toolchain() {
  local name=compiler
  folder=build/package emulator=()
  package_options=(-DCMAKE_BUILD_TYPE=Release -DSTAGE_STATIC_LIBRARIES=ON)
  if [[ $1 == "$(uname -m)" ]]; then
    need_conda_environment $name "${conda_compiler[@]}"
  else
    name+=-$1 folder+=-$1 emulator=("qemu-$1" -L "$cache_dir/$name/$1-conda-linux-gnu/sysroot")
    need_conda_environment "$name" "sysroot_linux-$1=$glibc" "gxx_impl_linux-$1=14.3.0"
    need_packages qemu-user
    unpack_packages libraries-arm64 arm64 libboost-{context,filesystem}1.74-dev \
      lib{ssl,uring,xxhash,yaml-cpp,zstd}-dev
    package_options+=(-DCMAKE_SYSTEM_NAME=Linux "-DCMAKE_SYSTEM_PROCESSOR=$1"
      "-DCMAKE_CROSSCOMPILING_EMULATOR=$(IFS=';' && echo "${emulator[*]}")"
      "-DSTAGE_LIBRARIES_ROOT=$cache_dir/libraries-arm64")
  fi
  tool=$cache_dir/$name/bin/$1-conda-linux-gnu sysroot=$cache_dir/$name/$1-conda-linux-gnu/sysroot
  # Conda's compiler would write its own folder into the program, as a place to look for libraries.
  mkdir -p "$folder"
  "$tool-g++" -dumpspecs >"$folder/specs"
  package_options+=("-DCMAKE_CXX_COMPILER=$tool-g++" "-DCMAKE_EXE_LINKER_FLAGS=-specs=$PWD/$folder/specs")
}

# One for each CPU, but at most 8: a login node is shared, and each takes a gigabyte.
compilers_at_once() {
  local cpus
  cpus=$(nproc)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((cpus < 8 ? cpus : 8))}"
}

# build_in FOLDER CMAKE_OPTION... -- TARGET...
build_in() {
  local folder=$1 options=()
  shift
  while [[ $1 != -- ]]; do options+=("$1") && shift; done
  if command -v ccache >/dev/null; then options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  export CCACHE_BASEDIR=$PWD # So that other checkouts share the cache.
  export CCACHE_SLOPPINESS=pch_defines,time_macros # The tests have a precompiled header.
  cmake -S . -B "$folder" -G Ninja --log-level=WARNING "${options[@]}" >/dev/null
  cmake --build "$folder" --parallel "$(compilers_at_once)" --target "${@:2}"
}
