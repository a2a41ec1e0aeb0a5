#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace stage {

// Sets up and inspects files for tests, without the code under test.

// A tree by relative path. A value is a file's bytes, kAFolder, or link_to(TARGET).
using Sample = std::map<std::string, std::string>;

inline constexpr const char* kAFolder = "<folder>";
inline std::string link_to(const std::string& target) { return "<link>" + target; }

// A new folder, which goes with this object.
class ScratchFolder {
 public:
  // kInMemory is /dev/shm if that has room. Otherwise the folder is under $TMPDIR.
  enum Where : std::uint8_t { kOnDisk, kInMemory };

  explicit ScratchFolder(Where where = kOnDisk);
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::string& path() const { return path_; }  // Free of links.
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

// Bytes with no pattern, the same for the same seed.
std::string noise(std::size_t size, std::uint64_t seed = 1);

bool path_exists(const std::string& path);
std::string get_file(const std::string& path);
void put_file(const std::string& path, const std::string& bytes);  // Makes its folders too.
void put_tree(const std::string& root, const Sample& sample);
void erase_tree(const std::string& path);

// Leaves out the root's .stage folder.
Sample get_tree(const std::string& root);

std::size_t count_open_descriptors();

}  // namespace stage
