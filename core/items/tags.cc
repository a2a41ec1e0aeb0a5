#include "core/items/tags.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/items/version_name.h"
#include "core/records/record_store.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::size_t kMaxTagBytes = 200;
constexpr std::size_t kHexDigitsOfAnId = 12;
constexpr std::size_t kMovesKept = 100;
constexpr int kMaxRacesLost = 100;

std::string file_of_move(const std::string& tag, std::uint32_t number) {
  return fmt::format("{}-{:010}.json", short_hash(tag), number);
}

// Returns 0 if the name has no number.
std::uint32_t number_of_move(const std::string& file) {
  const std::vector<std::string> parts = split(file, "-.");
  return parts.size() == 3 ? whole_number<std::uint32_t>(parts[1]).value_or(0) : 0;
}

struct StoredMove {
  static constexpr const char* kFormat = "tag";
  TagMove move;

  static StoredMove decode(const StoredRecord& stored) {
    const StoredJson& json = stored.json;
    TagMove move{.tag = json.text("tag"),
                 .time = time_from_ns(json.signed_number("time_ns")),
                 .owner = stored.owner,
                 .number = number_of_move(stored.name),
                 .root = stored.root,
                 .has_left_tier = json.flag("left_tier")};
    if (!why_no_tag(move.tag).empty() || stored.name != file_of_move(move.tag, move.number))
      throw json.damaged("it describes another tag");
    const auto read_item = [&](const char* key, const char* id_key, std::string& item, Digest& id) {
      if (!json.has(key)) return;
      const std::string path = json.text(key);
      if (path.empty() || !is_tidy_relative(path))
        throw json.damaged("its path leads out of the tier");
      item = join(stored.root, path);
      id = json.digest(id_key);
    };
    read_item("path", "id", move.item, move.id);
    read_item("from", "from_id", move.from, move.from_id);
    if (json.has("from_elsewhere")) {
      move.from = json.resolved_path("from_elsewhere");
      move.from_id = json.digest("from_id");
    }
    return {move};
  }

  // Paths are relative to the tier where they can be, so that tags survive a move of the tier.
  void encode(nlohmann::ordered_json& json, const std::string& root) const {
    json["tag"] = escape_name(move.tag);
    if (!move.item.empty()) {
      json["path"] = escape_name(relative_to(move.item, root));
      json["id"] = move.id.hex();
    }
    if (!move.from.empty()) {
      const bool is_here = is_within(move.from, root);
      json[is_here ? "from" : "from_elsewhere"] =
          escape_name(is_here ? relative_to(move.from, root) : move.from);
      json["from_id"] = move.from_id.hex();
    }
    if (move.has_left_tier) json["left_tier"] = true;
    json["owner"] = move.owner;
    json["time_ns"] = move.time.time_since_epoch().count();
  }
};

// The records of tags in one tier, as they were listed at one moment.
class TierTags {
 public:
  // Lists the records of `tag`, or of all tags if it is empty.
  TierTags(Context& context, const std::string& path, const std::string& tag)
      : context_(context),
        store_(context, TierState(context, path), StateSection::kTags),
        folder_(store_.folder()) {
    for (ListedRecord& listed : store_.list_in(folder_)) {
      const std::string key = listed.name.substr(0, listed.name.find('-'));
      if (tag.empty() || key == short_hash(tag)) by_tag_[key].push_back(std::move(listed));
    }
  }

  // The last move of each tag, unless that ended the tag here.
  std::vector<TagMove> in_force(const std::vector<TagMove>& known = {}) const {
    std::map<std::string, const TagMove*> by_file;
    for (const TagMove& move : known) by_file[file_of_move(move.tag, move.number)] = &move;
    std::vector<TagMove> moves;
    for (const auto& [key, files] : by_tag_) {
      std::optional<TagMove> last;
      if (by_file.contains(files.back().name)) last = *by_file.at(files.back().name);
      for (std::size_t i = files.size(); i-- > 0 && !last;) last = read(files[i].name);
      if (last && !last->item.empty()) moves.push_back(std::move(*last));
    }
    return moves;
  }

  std::vector<TagMove> history() const {
    std::vector<TagMove> moves;
    for (const auto& [key, files] : by_tag_) {
      for (const ListedRecord& listed : files) {
        std::optional<TagMove> move = read(listed.name);
        if (move && !move->has_left_tier) moves.push_back(std::move(*move));
      }
    }
    return moves;
  }

  std::uint32_t highest_number() const {
    std::uint32_t highest = 0;
    for (const auto& [key, files] : by_tag_) {
      for (const ListedRecord& listed : files)
        highest = std::max(highest, number_of_move(listed.name));
    }
    return highest;
  }

  // Returns false if another move has taken the number.
  bool add(const TagMove& move) const {
    if (!store_.add(file_of_move(move.tag, move.number), {move})) return false;
    const auto listed = by_tag_.find(short_hash(move.tag));
    if (listed == by_tag_.end() || listed->second.size() < kMovesKept) return true;
    context_.best_effort([&] { store_.remove(listed->second.front().name); });
    return true;
  }

  void sync() const { store_.sync(); }

 private:
  std::optional<TagMove> read(const std::string& name) const {
    try {
      const std::optional<StoredMove> stored = store_.find_in(folder_, name);
      return stored ? std::optional(stored->move) : std::nullopt;
    } catch (const Error& error) {
      if (!is_bad_or_closed_record(error)) throw;
      context_.reporter.warn(error.what());
      return std::nullopt;
    }
  }

  Context& context_;
  const RecordStore<StoredMove> store_;
  const std::optional<Folder> folder_;
  std::map<std::string, std::vector<ListedRecord>> by_tag_;  // Each list is in the order of moves.
};

// Returns what `read` finds in the records of each shared tier, sorted by tag and then by age.
std::vector<TagMove> from_shared_tiers(
    Context& context, const std::string& tag,
    const std::function<std::vector<TagMove>(const TierTags&)>& read) {
  std::vector<TagMove> moves;
  for (const Tier* tier : shared_tiers(context))
    std::ranges::move(read(TierTags(context, context.root_of(*tier), tag)),
                      std::back_inserter(moves));
  std::ranges::sort(moves, {}, [](const TagMove& move) {
    return std::tie(move.tag, move.number, move.time, move.root);
  });
  return moves;
}

// A tag is in force in two tiers of one group only if a move between them was cut short. The later
// move counts, and until the next move both items are kept.
std::vector<TagMove> tags_in_force(Context& context, const std::string& tag) {
  return from_shared_tiers(context, tag, [](const TierTags& tags) { return tags.in_force(); });
}

std::uint32_t group_of_tier(Context& context, const std::string& path) {
  return access_rule_in(context, context.root_above(path)).group;
}

// Returns nothing if another member has moved the tag meanwhile.
std::optional<TagMove> try_to_move(Context& context, TagMove move) {
  std::map<std::string, TierTags> tiers;
  std::vector<TagMove> earlier;
  for (const Tier* tier : shared_tiers(context)) {
    const std::string& root = context.root_of(*tier);
    if (group_of_tier(context, root) != group_of_tier(context, move.root)) continue;
    const TierTags& tags = tiers.try_emplace(root, context, root, move.tag).first->second;
    move.number = std::max(move.number, tags.highest_number());
    std::ranges::move(tags.in_force(), std::back_inserter(earlier));
  }
  std::ranges::sort(earlier, {},
                    [](const TagMove& one) { return std::tie(one.number, one.time, one.root); });
  if (!earlier.empty()) {
    move.from = earlier.back().item;
    move.from_id = earlier.back().id;
  }
  if (++move.number == 0) {
    throw Error(Failure::kDamaged,
                "the tag " + move.tag + " cannot be moved any more: its history is full",
                "choose another tag");
  }
  const auto end_elsewhere = [&] {
    for (const auto& [root, tags] : tiers) {
      if (root == move.root || tags.highest_number() == 0) continue;
      if (std::ranges::count(earlier, root, &TagMove::root) == 0) {
        tags.sync();  // The command that ended it there may have been killed before its sync.
        continue;
      }
      tags.add({.tag = move.tag,
                .time = move.time,
                .owner = move.owner,
                .number = move.number,
                .has_left_tier = true});
    }
  };
  // In either order, no kill lets the tag fall back to an item that it has left.
  if (move.item.empty()) end_elsewhere();
  if (move.item == move.from && move.id == move.from_id) {
    tiers.at(move.root).sync();
  } else if (!tiers.at(move.root).add(move)) {
    return std::nullopt;
  }
  if (!move.item.empty()) end_elsewhere();
  return move;
}

}  // namespace

std::string why_no_tag(const std::string& text) {
  const std::size_t at = text.find('@');
  const std::string label = at == text.npos ? "" : lower_case(text.substr(at + 1));
  if (!is_word(text.substr(0, at), "._-+") || !is_word(label, "._-+") || text.starts_with('.') ||
      text.starts_with('-'))
    return "a tag is NAME@LABEL, and both are made of letters, digits and . _ - +";
  if (name_without_version("x@" + label) == "x" ||
      (label.size() >= kHexDigitsOfAnId && has_only(label, kHexDigits)))
    return "it looks like the ID of a version";
  return text.size() > kMaxTagBytes ? "it is longer than " + count_of(kMaxTagBytes, "byte") : "";
}

std::string describe(Context& context, const TagMove& move) {
  const std::string tag = "the tag " + move.tag;
  const bool is_done = !context.dry_run;
  if (move.item.empty())
    return tag + (is_done ? " was" : " would be") + " removed from " + context.describe(move.from);
  const std::string item = context.describe(move.item);
  if (move.from == move.item) return tag + " already points to " + item;
  return tag + (is_done ? " now points to " : " would point to ") + item +
         (move.from.empty() ? "" : ", instead of " + context.describe(move.from));
}

std::optional<TagMove> find_tag(Context& context, const std::string& tag) {
  if (!why_no_tag(tag).empty()) return std::nullopt;
  const std::vector<TagMove> moves = tags_in_force(context, tag);
  if (moves.empty()) return std::nullopt;
  for (const TagMove& other : moves | std::views::take(moves.size() - 1)) {
    if (group_of_tier(context, other.root) == group_of_tier(context, moves.back().root)) continue;
    throw Error(
        Failure::kUsage,
        "two groups have a tag " + tag + ", for " + other.item + " and for " + moves.back().item,
        "give the path of the copy that you mean");
  }
  return moves.back();
}

std::vector<TagMove> all_tags(Context& context) {
  std::map<std::pair<std::string, std::uint32_t>, TagMove> latest;
  for (const TagMove& move : tags_in_force(context, ""))
    latest[{move.tag, group_of_tier(context, move.root)}] = move;
  std::vector<TagMove> moves;
  moves.reserve(latest.size());
  for (auto& one : latest) moves.push_back(std::move(one.second));
  return moves;
}

std::vector<TagMove> moves_of_tag(Context& context, const std::string& tag) {
  return from_shared_tiers(context, tag, [](const TierTags& tags) { return tags.history(); });
}

std::vector<TagMove> tags_in_tier(Context& context, const std::string& root,
                                  const std::vector<TagMove>& known) {
  return TierTags(context, root, "").in_force(known);
}

TagMove move_tag(Context& context, const std::string& tag, const std::string& item,
                 const Digest& id) {
  for (int races = 0; races < kMaxRacesLost; ++races) {
    const std::optional<TagMove> present = item.empty() ? find_tag(context, tag) : std::nullopt;
    if (item.empty() && !present)
      throw Error(Failure::kNotFound, "there is no tag " + tag, "see the tags with: stage tag");
    const TagMove wanted{.tag = tag,
                         .item = item,
                         .id = id,
                         .time = context.caller.now(),
                         .owner = context.caller.user.id,
                         .root = present ? present->root : context.root_above(item)};
    if (const std::optional<TagMove> move = try_to_move(context, wanted)) return *move;
  }
  throw Error(Failure::kIo, "other commands keep moving the tag " + tag, "run the command again");
}

}  // namespace stage
