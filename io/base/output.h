#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace stage {

// Where text for people and scripts goes: standard output, standard error, a log file.
class Output {
 public:
  virtual ~Output() = default;

  // Writes all of `text` at once, or throws.
  virtual void write(std::string_view text) = 0;

  // Returns the terminal's width, or nothing if this is not a terminal.
  virtual std::optional<std::size_t> terminal_columns() const { return std::nullopt; }

  // Whether this is a terminal whose user has not turned colour off.
  virtual bool takes_colour() const { return false; }
};

std::unique_ptr<Output> standard_output();
std::unique_ptr<Output> standard_error();
std::unique_ptr<Output> append_to_file(const std::string& path, std::uint32_t mode);
// Like append_to_file(), but renames a regular file to PATH.1 before it would outgrow `max_bytes`.
// Three such old files are kept.
std::unique_ptr<Output> rotating_file(const std::string& path, std::uint32_t mode,
                                      std::uint64_t max_bytes);

}  // namespace stage
