find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context filesystem)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)

find_package(PkgConfig REQUIRED)
pkg_check_modules(hwy REQUIRED libhwy>=1.0)
pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing>=2.1)
pkg_check_modules(rapidjson REQUIRED IMPORTED_TARGET RapidJSON>=1.1)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd>=1.4)

# Highway's library is not linked. Debian has it only as a shared one, which calibrates a timer
# whenever it is loaded, and so would add 3 ms to every command.
add_library(Highway::headers INTERFACE IMPORTED)
target_include_directories(Highway::headers INTERFACE ${hwy_INCLUDE_DIRS})

# yaml-cpp has had a namespace only since 0.8.
if(TARGET yaml-cpp::yaml-cpp)
  set(STAGE_YAML_TARGET yaml-cpp::yaml-cpp)
else()
  set(STAGE_YAML_TARGET yaml-cpp)
endif()
