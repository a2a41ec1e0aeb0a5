#include "core/formats/dcp.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/formats/pickle.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

// One value can be referred to millions of times, so the work for each reference has a bound too.
constexpr std::size_t kMaxItems = 2 << 20;
constexpr std::size_t kMaxNameBytes = 4096;
constexpr std::size_t kMaxAttributes = 64;

Unsound unfamiliar() {
  return unknown_container("does not describe a distributed checkpoint in a known way");
}

std::vector<std::pair<PickleValue, PickleValue>> entries_of(const PickleValue& dict) {
  if (dict.kind() != PickleKind::kDict) throw unfamiliar();
  if (dict.size() > kMaxItems) throw past_bound("items", kMaxItems);
  return dict.entries();
}

std::string name_in(const PickleValue& value) {
  if (value.kind() != PickleKind::kString) throw unfamiliar();
  if (value.size() > kMaxNameBytes) throw past_bound("bytes in a name", kMaxNameBytes);
  return value.text().value_or("");
}

std::uint64_t size_in(const PickleValue& value) {
  const std::optional<std::int64_t> size = value.integer();
  if (!size) throw unfamiliar();
  if (*size < 0) throw damaged_container("gives an item a negative offset or length");
  return *size;
}

std::map<std::string, std::uint64_t> read_shards(const PickleValue& storage_data) {
  std::map<std::string, std::uint64_t> shards;
  for (const auto& [index, info] : entries_of(storage_data)) {
    const PickleValue place = info.state();
    if (place.kind() != PickleKind::kDict || place.size() > kMaxAttributes) throw unfamiliar();
    const std::string path = name_in(place["relative_path"]);
    if (!stays_in_folder(path)) {
      throw damaged_container("names " + quoted_name(path) + ", which is not in its folder");
    }
    std::uint64_t& least = shards[path];
    least = std::max(least, size_in(place["offset"]) + size_in(place["length"]));
  }
  return shards;
}

}  // namespace

DcpMetadata read_dcp_metadata(const Bytes& bytes) {
  DcpMetadata result;
  result.check = check_with([&] {
    const Pickle pickle = parse_pickle(read_whole(bytes, kMaxPickleBytes));
    require_sound(pickle.check);
    std::set<std::string> keys;
    for (const auto& [key, item] : entries_of(pickle.root["state_dict_metadata"])) {
      keys.insert(name_in(key));
    }
    result.shards = read_shards(pickle.root["storage_data"]);
    result.keys.assign(keys.begin(), keys.end());
  });
  return result;
}

}  // namespace stage
