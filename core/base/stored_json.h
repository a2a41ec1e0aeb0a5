#pragma once

#include <chrono>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "io/base/error.h"
#include "io/base/hash.h"

namespace stage {

// Returns the fields that every stored object begins with: {"format": "stage-`format`", "version":
// 1}.
nlohmann::ordered_json new_stored_json(std::string_view format);

// A JSON object that was read from storage, and so is not trusted. Asking for a field that is
// absent or of the wrong type throws Failure::kDamaged, naming the file.
class StoredJson {
 public:
  StoredJson(std::string_view text, std::string file_path);

  // Checks the fields of new_stored_json(). Throws Failure::kUsage for a later version.
  void expect_format(std::string_view format) const;

  bool has(const char* key) const { return object_.contains(key); }
  std::vector<std::string> keys() const;
  bool flag(const char* key) const;  // False if absent.
  std::uint64_t number(const char* key) const;
  std::int64_t signed_number(const char* key) const;  // It is clamped to +-kFurthestNanoseconds.
  double real(const char* key) const;
  std::string text(const char* key) const;  // Undoes escape_name().
  std::uint64_t number_or_zero(const char* key) const { return has(key) ? number(key) : 0; }
  std::string text_or_empty(const char* key) const { return has(key) ? text(key) : std::string(); }
  std::vector<std::string> texts(const char* key) const;
  std::string resolved_path(const char* key) const;  // It must be absolute and tidy.
  std::optional<std::chrono::sys_time<std::chrono::nanoseconds>> time_if_any(const char* key) const;
  // A nested object keeps only its numbers, flags and texts.
  StoredJson object(const char* key) const;
  std::vector<StoredJson> objects(const char* key) const;  // Empty if absent.
  Digest digest(const char* key) const;
  std::vector<Digest> digests(const char* key) const;

  // These return errors that name the file, for the caller to throw.
  Error damaged(const std::string& why) const;
  Error from_later_release(const std::string& what) const;

 private:
  StoredJson() = default;

  const nlohmann::json& field(const char* key, bool (nlohmann::json::*is_right)() const) const;
  StoredJson to_object(const nlohmann::json& value) const;
  std::string to_text(const nlohmann::json& value) const;
  Digest to_digest(const nlohmann::json& value) const;

  std::string file_path_;
  nlohmann::json object_;
};

// Returns the error for any stored file that cannot be understood.
Error damaged_file(const std::string& path, const std::string& why);

}  // namespace stage
