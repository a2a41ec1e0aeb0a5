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

inline constexpr std::size_t kMaxPickleMemory = 512 << 20;  // For its values.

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
  kObject,  // A call of one, which is recorded and never made. Also a storage or a payload.
};

class PickleTree;
class Stream;

// A value in a pickle, which it keeps alive. Any question may be asked of any kind, so lookups can
// be chained: `root["loops"]["epoch"].integer()`. Values may be shared and may contain themselves;
// whoever walks them must set a bound.
class PickleValue {
 public:
  PickleValue() = default;
  PickleValue(std::shared_ptr<const PickleTree> tree, std::uint32_t id);

  PickleKind kind() const;
  bool exists() const { return kind() != PickleKind::kAbsent; }

  // The bytes of a string, the items of a list or tuple, or the entries of a dict. Otherwise 0.
  std::size_t size() const;

  std::optional<bool> boolean() const;
  std::optional<std::int64_t> integer() const;
  std::optional<double> number() const;     // Of an int or a float.
  std::optional<std::string> text() const;  // Of a string or bytes.
  // The same, or the value of a member of an Enum. Some releases of Python store its name instead.
  std::optional<std::string> text_or_enum() const;

  // A dict's value for a string key; for an object, an item set on it, or else an attribute.
  PickleValue operator[](std::string_view key) const;
  // Of a dict, or of an object that is used as one, such as an OrderedDict. In the pickle's order.
  std::vector<std::pair<PickleValue, PickleValue>> entries() const;
  std::vector<PickleValue> items() const;  // Of a list or tuple.
  PickleValue item(std::size_t index) const;

  std::string class_name() const;  // Of a global or an object, as in "collections.OrderedDict".
  PickleValue args() const;        // Of an object: a tuple.
  PickleValue state() const;       // Of an object: most often the dict of its attributes.

 private:
  PickleValue child(std::size_t index) const;
  PickleValue part(std::size_t index) const;  // Absent unless this is an object.
  PickleValue find(std::string_view key) const;

  std::shared_ptr<const PickleTree> tree_;
  std::uint32_t id_ = 0;
};

struct Pickle {
  ContainerCheck check;
  PickleValue root;  // Absent unless it is sound.
  // What it refers to outside itself. For torch.save these describe the tensors' storages.
  std::vector<PickleValue> persistent_ids;
};

// Each reads a pickle of protocol 2 to 5, imports nothing and calls nothing. A string of more than
// 64 KiB is taken for payload and skipped. Values that need more than `max_memory` make it unknown.
Pickle parse_pickle(std::string_view text, std::size_t max_memory = kMaxPickleMemory);
Pickle take_pickle(Stream& input, std::size_t max_memory);

// The value that torch.save wrote, as a zip or in the format before PyTorch 1.6.
Pickle read_torch_pickle(const Bytes& bytes, std::size_t max_memory = kMaxPickleMemory);

}  // namespace stage
