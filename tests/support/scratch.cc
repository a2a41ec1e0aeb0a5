#include "support/scratch.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <system_error>

namespace stage {

namespace fs = std::filesystem;

namespace {

fs::path parent_for(ScratchFolder::Where where) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no test changes the environment.
  if (const char* given = std::getenv("STAGE_TEST_FOLDER")) return given;
  constexpr std::uintmax_t kEnoughBytes = 256 << 20;
  std::error_code error;
  const bool has_room = fs::space("/dev/shm", error).available >= kEnoughBytes && !error;
  return where == ScratchFolder::kInMemory && has_room ? "/dev/shm" : fs::temp_directory_path();
}

}  // namespace

ScratchFolder::ScratchFolder(Where where)
    : path_(fs::canonical(parent_for(where)) / "stage-test-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), path_);
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string noise(std::size_t size, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string bytes(size + sizeof(std::uint64_t), '\0');
  for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
    const std::uint64_t word = random();
    std::memcpy(&bytes[at], &word, sizeof(word));
  }
  bytes.resize(size);
  return bytes;
}

bool path_exists(const std::string& path) { return fs::exists(fs::symlink_status(path)); }

std::string get_file(const std::string& path) {
  std::string bytes(fs::file_size(path), '\0');
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  file.read(bytes.data(), std::ssize(bytes));
  return bytes;
}

void put_file(const std::string& path, const std::string& bytes) {
  fs::create_directories(fs::path(path).parent_path());
  fs::remove(path);  // It may be read-only.
  std::ofstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.write(bytes.data(), std::ssize(bytes)).flush();
}

void put_tree(const std::string& root, const Sample& sample) {
  const std::string link = link_to("");
  fs::create_directories(root);
  for (const auto& [name, value] : sample) {
    const fs::path path = fs::path(root) / name;
    if (value == kAFolder) {
      fs::create_directories(path);
    } else if (value.starts_with(link)) {
      fs::create_symlink(value.substr(link.size()), path);
    } else {
      put_file(path, value);
    }
  }
}

void erase_tree(const std::string& path) { fs::remove_all(path); }

Sample get_tree(const std::string& root) {
  Sample sample;
  for (fs::recursive_directory_iterator entry(root), end; entry != end; ++entry) {
    const std::string name = entry->path().string().substr(root.size() + 1);
    if (name == ".stage") {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink()) {
      sample[name] = link_to(fs::read_symlink(entry->path()));
    } else {
      sample[name] = entry->is_directory() ? kAFolder : get_file(entry->path());
    }
  }
  return sample;
}

std::size_t count_open_descriptors() {
  return std::distance(fs::directory_iterator("/proc/self/fd"), fs::directory_iterator());
}

}  // namespace stage
