#include "core/formats/dcp_tensors.h"

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_map>
#include <utility>

#include "core/formats/pickle_machine.h"

namespace stage {
namespace {

constexpr std::size_t kMaxDcpChunks = 16 << 20;
constexpr std::size_t kMaxDcpMemo = 64 << 20;
constexpr std::size_t kMaxDcpValues = 1 << 20;
constexpr std::size_t kMaxDcpTextBytes = 256 << 20;
constexpr std::size_t kDcpTextOverheadBytes = 96;
constexpr std::size_t kMaxDcpTupleSize = 64;

Unsound unfamiliar_tensors() {
  return unknown_container("does not describe its tensors in a known way");
}

// `bits` is a number's value, a string's or a tuple's number, or the number of the name of a
// global or of an object's class. For a TensorProperties it is an index in the store's `dtypes_`.
struct DcpTensorValue {
  PickleKind kind = PickleKind::kAbsent;
  std::uint64_t bits = 0;
};

// The Store of a PickleMachine that gathers DcpTensors. It reads the attributes of each object as
// they are set, and builds no tree. Strings and tuples are kept once each, and known by number.
class DcpTensorStore {
 public:
  using Value = DcpTensorValue;

  // Two classes get kinds of their own.
  static constexpr auto kSizeKind = static_cast<PickleKind>(14);
  static constexpr auto kPropertiesKind = static_cast<PickleKind>(15);

  DcpTensorStore() {
    for (const char* word : {"",
                             "Size",
                             "TensorProperties",
                             "ChunkStorageMetadata",
                             "TensorStorageMetadata",
                             "MetadataIndex",
                             "_StorageInfo",
                             "state_dict_metadata",
                             "planner_data",
                             "properties",
                             "dtype",
                             "size",
                             "chunks",
                             "offsets",
                             "sizes",
                             "fqn",
                             "offset",
                             "length",
                             "relative_path",
                             "transform_descriptors"})
      number_of(word);
  }

  static Value number(PickleKind kind, std::uint64_t bits) { return {kind, bits}; }
  static Value persistent(Value /*id*/) { return {PickleKind::kObject}; }
  Value text(PickleKind kind, std::string_view bytes) {
    return {kind, kind == PickleKind::kString ? number_of(bytes) : 0};
  }

  // A tuple of numbers and strings is kept as text. Any other stands for its first item, which is
  // all that matters of the arguments of a torch.Size and of the state of a TensorProperties.
  Value collect(PickleKind kind, std::span<const Value> values) {
    if (kind == PickleKind::kGlobal) return {kind, id_in(values[1], PickleKind::kString)};
    if (kind != PickleKind::kTuple || values.size() > kMaxDcpTupleSize) return {PickleKind::kDict};
    if (values.empty()) return {kind, kNoWord};
    tuple_.clear();
    for (const Value& value : values) {
      if (value.kind != PickleKind::kInt && value.kind != PickleKind::kString) return values[0];
      tuple_ += static_cast<char>(value.kind);
      tuple_.append(std::bit_cast<std::array<char, 8>>(value.bits).data(), 8);
    }
    return {kind, number_of(tuple_)};
  }

  Value object(Value callable, Value args) {
    if (callable.kind != PickleKind::kGlobal) return {PickleKind::kObject};
    if (callable.bits == kSizeClass) return {kSizeKind, id_in(args, PickleKind::kTuple)};
    if (callable.bits != kPropertiesClass) return {PickleKind::kObject, callable.bits};
    if (dtypes_.size() == kMaxDcpChunks) throw past_bound("tensors", kMaxDcpChunks);
    dtypes_.push_back(kNoWord);
    return {kPropertiesKind, dtypes_.size() - 1};
  }

  void set_state(Value object, Value state) {
    if (is_properties(object) && state.kind == PickleKind::kGlobal)
      dtypes_[object.bits] = static_cast<std::uint32_t>(state.bits);
  }

  // Python may refer to any earlier value again. Only those that it shares in practice are kept.
  void remember(std::uint64_t index, Value value) {
    if (index < next_index_ || index >> 32 != 0) throw unfamiliar_tensors();
    next_index_ = index + 1;
    const bool is_path = value.kind == PickleKind::kTuple &&
                         texts_[value.bits].starts_with(static_cast<char>(PickleKind::kString));
    if (value.kind != PickleKind::kString && value.kind != PickleKind::kGlobal &&
        value.kind != kSizeKind && !is_properties(value) && !is_path)
      return;
    if (memo_.size() == kMaxDcpMemo) throw past_bound("values", kMaxDcpMemo);
    memo_.emplace_back(index, value.bits << 4 | static_cast<std::uint64_t>(value.kind));
  }

  Value recall(std::uint64_t index) {
    MemoEntry& entry = recent_[index % recent_.size()];
    if (entry.first != index || entry.second == 0) {
      const auto found = std::ranges::lower_bound(memo_, index, {}, &MemoEntry::first);
      if (found == memo_.end() || found->first != index) return {PickleKind::kObject};
      entry = *found;
    }
    return {static_cast<PickleKind>(entry.second & 15), entry.second >> 4};
  }

  // The last of `stack` is being filled. Before it lies the object whose attributes it holds, or
  // the name of the attribute that it is.
  void fill(PickleKind kind, std::span<const Value> stack, std::span<const Value> entries) {
    if (stack.size() < 2) return;
    const Value owner = stack[stack.size() - 2];
    if (kind != PickleKind::kDict) {
      if (is(owner, kChunks)) listed_chunks_ += entries.size();
      if (is(owner, kTransforms) && !entries.empty())
        throw unknown_container("has chunks that are compressed or otherwise transformed");
    } else if (is_properties(owner)) {
      set_state(owner, find(entries, kDtype));
    } else if (owner.kind == PickleKind::kObject) {
      read_attributes(stack, entries);
    } else if (is(owner, kValues) || is(owner, kPaths)) {
      for (std::size_t i = 0; i < entries.size(); i += 2) {
        DcpTensors::Value& value = value_named(entries[i]);
        if (is(owner, kPaths) && entries[i + 1].kind == PickleKind::kTuple)
          value.path = path_in(entries[i + 1].bits);
      }
    }
  }

  DcpTensors result() {
    if (found_.values.empty()) throw unfamiliar_tensors();
    found_.check = {Soundness::kSound};
    return std::move(found_);
  }

 private:
  // The numbers of the strings that the constructor adds.
  // clang-format off
  enum Word : std::uint8_t {
    kNoWord, kSizeClass, kPropertiesClass, kChunkClass, kTensorClass, kIndexClass, kStorageClass,
    kValues, kPaths, kProperties, kDtype, kSize, kChunks, kOffsets, kSizes, kFqn, kOffset, kLength,
    kFile, kTransforms
  };
  // clang-format on
  using MemoEntry = std::pair<std::uint32_t, std::uint32_t>;  // An index, and a packed Value.
  static constexpr std::size_t kTupleItemBytes = 9;

  void read_attributes(std::span<const Value> stack, std::span<const Value> attributes) {
    const std::uint64_t type = stack[stack.size() - 2].bits;
    if (type == kChunkClass) {
      if (++all_chunks_ > kMaxDcpChunks) throw past_bound("chunks", kMaxDcpChunks);
      chunks_.push_back(
          {shape_index(find(attributes, kOffsets)), shape_index(find(attributes, kSizes))});
    } else if (type == kTensorClass) {
      const Value properties = find(attributes, kProperties);
      if (stack.size() < 3 || !is_properties(properties) ||
          std::exchange(listed_chunks_, 0) != chunks_.size())
        throw unfamiliar_tensors();
      const std::uint32_t shape = shape_index(find(attributes, kSize));
      DcpTensors::Value& value = value_named(stack[stack.size() - 3]);
      value.is_tensor = true;
      value.dtype = "torch." + texts_[dtypes_[properties.bits]].substr(0, 40);
      value.shape = found_.shapes[shape];
      std::ranges::sort(chunks_, {}, &DcpTensors::Chunk::start);
      value.chunks.assign(chunks_.begin(), chunks_.end());
      chunks_.clear();
    } else if (type == kIndexClass) {
      index_ = {find(attributes, kFqn), find(attributes, kOffset)};
    } else if (type == kStorageClass) {
      place_chunk(attributes);
    }
  }

  // Each key of storage_data, a MetadataIndex, comes just before its value.
  void place_chunk(std::span<const Value> storage) {
    const auto [name, start] = std::exchange(index_, {});
    DcpTensors::Value& value = value_named(name);
    if (!value.is_tensor) return;
    const std::uint64_t path = id_in(find(storage, kFile), PickleKind::kString);
    const auto [file, is_new] = files_.try_emplace(path, found_.files.size());
    if (is_new) require_in_folder(found_.files.emplace_back(texts_[path]));
    for (DcpTensors::Chunk& chunk : std::ranges::equal_range(value.chunks, shape_index(start), {},
                                                             &DcpTensors::Chunk::start)) {
      if (++placed_chunks_ > kMaxDcpChunks) throw past_bound("chunks", kMaxDcpChunks);
      chunk.file = file->second;
      chunk.offset = id_in(find(storage, kOffset), PickleKind::kInt);
      chunk.length = id_in(find(storage, kLength), PickleKind::kInt);
    }
  }

  DcpTensors::Value& value_named(Value name) {
    const auto [at, is_new] =
        values_.try_emplace(id_in(name, PickleKind::kString), found_.values.size());
    if (values_.size() > kMaxDcpValues) throw past_bound("names", kMaxDcpValues);
    if (is_new) found_.values.push_back({.path = {texts_[name.bits]}});
    return found_.values[at->second];
  }

  std::uint32_t shape_index(Value size) {
    if (size.kind != kSizeKind && size.kind != PickleKind::kTuple) throw unfamiliar_tensors();
    const auto [at, is_new] = shapes_.try_emplace(size.bits, found_.shapes.size());
    if (!is_new) return at->second;
    Extents& shape = found_.shapes.emplace_back();
    for (const Value& extent : items_of(size.bits))
      shape.push_back(id_in(extent, PickleKind::kInt));
    return at->second;
  }

  std::vector<std::string> path_in(std::uint64_t tuple) {
    std::vector<std::string> path;
    for (const Value& key : items_of(tuple)) {
      path.push_back(key.kind == PickleKind::kInt ? std::to_string(key.bits) : texts_[key.bits]);
      spend(path.back().size());
    }
    if (path.empty()) throw unfamiliar_tensors();
    return path;
  }

  std::vector<Value> items_of(std::uint64_t tuple) const {
    std::vector<Value> items;
    for (std::string_view rest = texts_[tuple]; !rest.empty(); rest.remove_prefix(kTupleItemBytes))
      items.push_back({static_cast<PickleKind>(rest[0]), little_endian(rest.substr(1, 8))});
    return items;
  }

  std::uint64_t number_of(std::string_view text) {
    if (const auto known = numbers_.find(text); known != numbers_.end()) return known->second;
    spend(text.size());
    texts_.emplace_back(text);
    return numbers_[texts_.back()] = texts_.size() - 1;
  }

  void spend(std::size_t bytes) {
    text_bytes_ += bytes + kDcpTextOverheadBytes;
    if (text_bytes_ > kMaxDcpTextBytes) throw past_bound("bytes of names", kMaxDcpTextBytes);
  }

  static bool is(Value value, Word word) {
    return value.kind == PickleKind::kString && value.bits == word;
  }
  static bool is_properties(Value value) { return value.kind == kPropertiesKind; }

  static Value find(std::span<const Value> entries, Word key) {
    for (std::size_t i = 0; i + 1 < entries.size(); i += 2) {
      if (is(entries[i], key)) return entries[i + 1];
    }
    return {};
  }

  static std::uint64_t id_in(Value value, PickleKind kind) {
    if (value.kind != kind) throw unfamiliar_tensors();
    if (value.bits >> 63 != 0) throw damaged_container("has a negative size or offset");
    return value.bits;
  }

  DcpTensors found_;
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, std::size_t> numbers_;
  std::size_t text_bytes_ = 0;
  std::string tuple_;
  std::vector<MemoEntry> memo_;
  std::uint64_t next_index_ = 0;
  std::array<MemoEntry, 251> recent_{};  // The same few names are recalled for every chunk.
  std::vector<std::uint32_t> dtypes_;
  // These map the number of a string or a tuple to an index in `found_`.
  std::unordered_map<std::uint64_t, std::uint32_t> values_, shapes_, files_;
  std::vector<DcpTensors::Chunk> chunks_;  // Of the tensor that is being read.
  std::size_t listed_chunks_ = 0;
  std::size_t all_chunks_ = 0;
  std::size_t placed_chunks_ = 0;
  std::pair<Value, Value> index_;
};

}  // namespace

DcpTensors read_dcp_tensors(const Bytes& bytes) {
  return catch_unsound([&] {
    Stream input(bytes, kCutPickle);
    require_content(input.ahead());
    DcpTensorStore store;
    PickleMachine(input, store).run();
    return store.result();
  });
}

}  // namespace stage
