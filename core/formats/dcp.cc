#include "core/formats/dcp.h"

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/formats/pickle_machine.h"
#include "io/base/hash.h"

namespace stage {
namespace {

constexpr std::size_t kMaxNames = 2 << 20;
constexpr std::size_t kMaxNamesBytes = 256 << 20;
constexpr std::size_t kMaxMemoStrings = 64 << 20;
constexpr std::uint64_t kLargeMetadataBytes = 4 << 20;
constexpr std::uint64_t kMaxHashedBytes = 512 << 20;

Unsound unfamiliar() {
  return unknown_container("does not describe a distributed checkpoint in a known way");
}

struct DcpValue {
  PickleKind kind = PickleKind::kAbsent;
  std::uint64_t bits = 0;  // A number's bits, or a string's index in DcpStore::names_.
};

// The Store of a PickleMachine that reads DCP's metadata. The metadata describes every rank's part
// of every tensor, which makes a gigabyte for a large run. So this class takes what it needs from
// each dict as the dict is filled, and keeps only the strings, each once.
class DcpStore {
 public:
  using Value = DcpValue;

  DcpStore() {
    for (const char* name :
         {"state_dict_metadata", "storage_data", "relative_path", "offset", "length"}) {
      text(PickleKind::kString, name);
    }
  }

  static Value number(PickleKind kind, std::uint64_t bits) { return {kind, bits}; }
  static Value collect(PickleKind kind, std::span<const Value> /*values*/) { return {kind}; }
  static Value object(Value /*callable*/, Value /*args*/) { return {PickleKind::kObject}; }
  static Value persistent(Value /*id*/) { return {PickleKind::kObject}; }
  static void set_state(Value /*object*/, Value /*state*/) {}

  Value text(PickleKind kind, std::string_view bytes) {
    if (kind != PickleKind::kString) return {kind};
    if (const auto known = places_.find(bytes); known != places_.end())
      return {kind, known->second};
    if (names_.size() == kMaxNames) throw past_bound("names", kMaxNames);
    names_bytes_ += bytes.size();
    if (names_bytes_ > kMaxNamesBytes) throw past_bound("bytes of names", kMaxNamesBytes);
    names_.emplace_back(bytes);
    places_.emplace(names_.back(), names_.size() - 1);
    return {kind, names_.size() - 1};
  }

  void remember(std::uint64_t index, Value value) {
    // Python never uses an index twice, which keeps the memo sorted.
    if (index < next_index_ || index >= std::numeric_limits<std::uint32_t>::max())
      throw unfamiliar();
    next_index_ = index + 1;
    if (value.kind != PickleKind::kString) return;
    if (memo_.size() == kMaxMemoStrings) throw past_bound("strings", kMaxMemoStrings);
    memo_.emplace_back(index, value.bits);
  }

  // The same few classes and attribute names are recalled for every item.
  Value recall(std::uint64_t index) {
    auto& [recent_index, value] = recent_[index % recent_.size()];
    if (recent_index == index && value.kind != PickleKind::kAbsent) return value;
    const auto found = std::ranges::lower_bound(memo_, index, {}, &MemoEntry::first);
    const bool is_string = found != memo_.end() && found->first == index;
    recent_index = index;
    return value =
               is_string ? Value{PickleKind::kString, found->second} : Value{PickleKind::kObject};
  }

  // The stack begins with the Metadata object and the dict of its attributes. While an attribute is
  // being built, its name and its value follow on the stack.
  void fill(PickleKind kind, std::span<const Value> stack, std::span<const Value> entries) {
    if (kind != PickleKind::kDict) return;
    if (stack.size() <= 2) {
      has_tensors_ = has_tensors_ || find(entries, kTensors).kind == PickleKind::kDict;
      has_storage_ = has_storage_ || find(entries, kStorage).kind == PickleKind::kDict;
    } else if (is(stack[stack.size() - 2], kTensors)) {
      for (std::size_t i = 0; i < entries.size(); i += 2) keys_.insert(name_in(entries[i]));
    } else if (is(stack[stack.size() - 2], kStorage)) {
      add_items(entries.size() / 2);
    } else if (const Value path = find(entries, kPath); path.kind != PickleKind::kAbsent) {
      if (items_.size() == kMaxPickleStack) throw past_bound("open values", kMaxPickleStack);
      items_.push_back({path, find(entries, kOffset), find(entries, kLength)});
    }
  }

  DcpMetadata result() const {
    if (!has_tensors_ || !has_storage_) throw unfamiliar();
    DcpMetadata metadata{{Soundness::kSound}};
    for (const auto& [place, least] : shards_) {
      require_in_folder(names_[place]);
      metadata.shards[names_[place]] = least;
    }
    for (const std::uint64_t place : keys_) metadata.keys.push_back(names_[place]);
    std::ranges::sort(metadata.keys);
    return metadata;
  }

 private:
  // The indices in `names_` of the strings that the constructor adds.
  enum Name : std::uint8_t { kTensors, kStorage, kPath, kOffset, kLength };
  using MemoEntry = std::pair<std::uint32_t, std::uint32_t>;  // Indices in the memo and `names_`.

  // The values that go into storage_data are the items that were made last.
  void add_items(std::size_t count) {
    if (count > items_.size()) throw unfamiliar();
    for (const auto& [path, offset, length] : std::span(items_).last(count)) {
      std::uint64_t& least = shards_[name_in(path)];
      least = std::max(least, size_in(offset) + size_in(length));
    }
    items_.clear();
  }

  static bool is(Value value, Name name) {
    return value.kind == PickleKind::kString && value.bits == name;
  }

  static Value find(std::span<const Value> entries, Name key) {
    for (std::size_t i = 0; i + 1 < entries.size(); i += 2) {
      if (is(entries[i], key)) return entries[i + 1];
    }
    return {};
  }

  static std::uint64_t name_in(Value value) {
    if (value.kind != PickleKind::kString) throw unfamiliar();
    return value.bits;
  }

  static std::uint64_t size_in(Value value) {
    if (value.kind != PickleKind::kInt) throw unfamiliar();
    if (value.bits >> 63 != 0) throw damaged_container("gives an item a negative offset or length");
    return value.bits;
  }

  std::deque<std::string> names_;
  std::unordered_map<std::string_view, std::size_t> places_;
  std::size_t names_bytes_ = 0;
  std::deque<MemoEntry> memo_;
  std::uint64_t next_index_ = 0;
  std::array<std::pair<std::uint64_t, Value>, 251> recent_;
  bool has_tensors_ = false;
  bool has_storage_ = false;
  std::vector<std::array<Value, 3>> items_;  // Each is a path, an offset and a length.
  std::set<std::uint64_t> keys_;
  std::unordered_map<std::uint64_t, std::uint64_t> shards_;
};

Digest hash_of_file(const Bytes& bytes) {
  Xxh128 whole;
  for (std::uint64_t at = 0; at < bytes.size(); at += kLargeMetadataBytes)
    whole.add_digest(hash(bytes.read(at, kLargeMetadataBytes)));
  return whole.digest();
}

// A command checks a checkpoint several times. Hashing is far quicker than parsing, so the result
// for the last large file is kept.
struct KnownMetadata {
  Digest digest;
  DcpMetadata metadata;
};

}  // namespace

DcpMetadata read_dcp_metadata(const Bytes& bytes) {
  thread_local KnownMetadata last;
  const bool is_large = bytes.size() > kLargeMetadataBytes && bytes.size() <= kMaxHashedBytes;
  const Digest digest = is_large ? hash_of_file(bytes) : Digest();
  if (is_large && last.digest == digest) return last.metadata;
  return catch_unsound([&] {
    Stream input(bytes, kCutPickle);
    require_content(input.ahead());
    DcpStore store;
    PickleMachine(input, store).run();
    DcpMetadata metadata = store.result();
    // The file may have been written to while it was parsed.
    if (is_large && hash_of_file(bytes) == digest) last = {digest, metadata};
    return metadata;
  });
}

}  // namespace stage
