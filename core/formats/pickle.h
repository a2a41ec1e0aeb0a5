#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

inline constexpr std::size_t kMaxPickleMemory = 512 << 20;  // For the values of one pickle.

enum class PickleKind : std::uint8_t {
  kAbsent,  // What a failed lookup gives.
  kNone,
  kBool,
  kInt,
  kFloat,  // Also an integer that needs more than 64 bits.
  kString,
  kBytes,
  kList,  // Also a set.
  kTuple,
  kDict,
  kGlobal,  // A class or function, by name.
  kObject,  // A call of a global, which is recorded but never made. Also a storage or a payload.
};

class PickleTree;
class Stream;

// A value in a pickle. It keeps the whole pickle alive. Every accessor may be called on every kind,
// so lookups can be chained: `root["loops"]["epoch"].integer()`. Values may be shared and may
// contain themselves, so code that walks them must set its own bound.
class PickleValue {
 public:
  PickleValue() = default;
  PickleValue(std::shared_ptr<const PickleTree> tree, std::uint32_t id);

  PickleKind kind() const;
  bool exists() const { return kind() != PickleKind::kAbsent; }

  // Counts the bytes of a string, the items of a list or tuple, or the entries of a dict. Else 0.
  std::size_t size() const;

  std::optional<bool> boolean() const;
  std::optional<std::int64_t> integer() const;
  std::optional<double> number() const;     // Accepts an int or a float.
  std::optional<std::string> text() const;  // Accepts a string or bytes.

  // Looks up a string key in a dict. In an object, looks up an item, or else an attribute.
  PickleValue operator[](std::string_view key) const;
  // The entries of a dict, or of a dict-like object such as an OrderedDict, in the pickle's order.
  std::vector<std::pair<PickleValue, PickleValue>> entries() const;
  std::vector<PickleValue> items() const;  // The items of a list or tuple.
  PickleValue item(std::size_t index) const;

  // A global's name or an object's class: "collections.OrderedDict".
  std::string class_name() const;
  PickleValue args() const;   // The tuple of arguments that an object was made with.
  PickleValue state() const;  // An object's state, which is usually the dict of its attributes.

 private:
  PickleValue child(std::size_t index) const;
  PickleValue part(std::size_t index) const;  // Absent unless this is an object.
  PickleValue find(std::string_view key) const;

  std::shared_ptr<const PickleTree> tree_;
  std::uint32_t id_ = 0;
};

struct Pickle {
  ContainerCheck check;
  PickleValue root;  // Absent unless the pickle is sound.
  // The pickle's references to data outside it. For torch.save these describe the storages.
  std::vector<PickleValue> persistent_ids;
};

// These read a pickle of protocol 2 to 5, without importing or calling anything. A string of more
// than 64 KiB is skipped as payload. A pickle that needs more than `max_memory` is unknown.
Pickle parse_pickle(std::string_view text, std::size_t max_memory = kMaxPickleMemory);
Pickle take_pickle(Stream& input, std::size_t max_memory);

// Reads the value that torch.save wrote, as a zip or in the format before PyTorch 1.6.
Pickle read_torch_pickle(const Bytes& bytes, std::size_t max_memory = kMaxPickleMemory);

}  // namespace stage
