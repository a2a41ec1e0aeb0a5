#include "core/settings/settings_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/text.h"
#include "core/settings/document.h"
#include "core/settings/keys.h"
#include "core/settings/layout_values.h"
#include "io/base/error.h"

namespace stage {
namespace {

using Kind = YamlNode::Kind;

// Returns the same text for max_files, Max-Files and maxFiles.
std::string bare_key(std::string_view key) { return join_list(split(lower_case(key), "_- "), ""); }

// Returns the value of a layout's key as one text. An unquoted {step} is a map to YAML, so that
// mistake has a message of its own.
std::string layout_text(const Assignment& assignment, const YamlNode& node) {
  const auto text_of = [&](const YamlNode& value) {
    if (value.kind == Kind::kMap) {
      assignment.refuse(
          "this setting takes text, not `key: value` pairs",
          "put quotes around a value that starts with a brace, and no space after a colon in it");
    }
    if (value.kind == Kind::kList)
      assignment.refuse("this setting takes a single value", "leave out the brackets");
    return value.text;
  };
  if (node.kind != Kind::kList || !key_of(assignment).is_list) return text_of(node);
  std::vector<std::string> files;
  for (const YamlNode& item : node.children) files.push_back(text_of(item));
  return files.empty() ? "none" : join_list(files);
}

// Returns the next words of the top-level keys that begin with `prefix`: "jobs" and "slurm" for no
// prefix, and "cpus" for "slurm.".
std::vector<std::string> top_keys_under(std::string_view prefix) {
  std::vector<std::string> words;
  for (const SettingKey& key : keys_of(KeySection::kTop)) {
    if (!key.name.starts_with(prefix)) continue;
    const std::string word = split(key.name.substr(prefix.size()), ".").front();
    if (std::ranges::count(words, word) == 0) words.push_back(word);
  }
  return words;
}

// Turns the YAML tree of one settings file into assignments, and refuses unknown or repeated keys.
class SettingsFileReader {
 public:
  explicit SettingsFileReader(std::string_view path) : path_(path) {}

  Layer read(const YamlNode& root) {
    std::vector<std::string> keys = top_keys_under("");
    keys.insert(keys.end(), kKeySectionNames.begin() + 1, kKeySectionNames.end());
    for (const YamlNode& member : members_of(root)) {
      const std::string key = match_key(member, keys);
      require_unique(key, member);
      const auto* section = std::ranges::find(kKeySectionNames, key);
      if (section != kKeySectionNames.end()) {
        read_section(static_cast<KeySection>(section - kKeySectionNames.begin()), member);
      } else if (find_key(KeySection::kTop, key) != nullptr) {
        read_value({.field = key}, member);
      } else {
        read_key_group(key + ".", member);
      }
    }
    return std::move(assignments_);
  }

 private:
  std::string origin_of(const YamlNode& node) const {
    return fmt::format("{}:{}", path_, node.line);
  }

  [[noreturn]] void refuse(const YamlNode& node, std::string_view cause, std::string remedy) const {
    throw Error(Failure::kUsage, fmt::format("{}: {}", origin_of(node), cause), std::move(remedy));
  }

  const std::vector<YamlNode>& members_of(const YamlNode& node) const {
    if (node.kind == Kind::kList || (node.kind == Kind::kText && node.text != "~")) {
      refuse(node,
             fmt::format("{} must hold `key: value` pairs, not {}",
                         node.key.empty() ? "the file" : quote(node.key),
                         node.kind == Kind::kList ? "a list" : quote(node.text)),
             "put a space after each colon, as in `tiers: {fast: {path: /fast}}`");
    }
    return node.children;
  }

  std::string match_key(const YamlNode& member, const std::vector<std::string>& keys) const {
    const auto found = std::ranges::find(keys, bare_key(member.key), bare_key);
    if (found != keys.end()) return *found;
    const bool run_together = member.key.find_first_of(":=") != member.key.npos;
    refuse(
        member, "unknown key " + quote(member.key),
        run_together ? "write `key: value`, with a colon and a space" : suggest(member.key, keys));
  }

  void require_unique(const std::string& key, const YamlNode& member) {
    const auto [first, is_new] = lines_.emplace(key, member.line);
    if (is_new) return;
    refuse(member, fmt::format("{} is set twice, first on line {}", key, first->second),
           "merge the two, or remove one");
  }

  // A name must not look like a path, a layout not like one of its keys, and a tier or a remote
  // not like a host or `hf:`.
  void check_subject(const Assignment& owner, const YamlNode& member) const {
    if (owner.section == KeySection::kNames) {
      if (owner.subject.find_first_of("/:") == std::string::npos && owner.subject[0] != '.') return;
      refuse(member, quote(member.key) + " cannot be a name: it looks like a path",
             "leave out slashes, colons and a leading dot, and put a space after `name:`");
    }
    if (owner.section == KeySection::kLayouts) {
      if (is_word(owner.subject, "_-") && find_key(owner.section, owner.subject) == nullptr) return;
      refuse(member, quote(member.key) + " cannot name a layout",
             "give it a name of letters, digits, '-' and '_', and indent its keys under that");
    }
    if (is_word(owner.subject, "_-") && owner.subject != "hf") return;
    refuse(member, quote(member.key) + " cannot name a tier or a remote",
           "use only letters, digits, '-' and '_'; the name hf is reserved");
  }

  void read_key_group(const std::string& prefix, const YamlNode& node) {
    for (const YamlNode& member : members_of(node)) {
      const std::string field = prefix + match_key(member, top_keys_under(prefix));
      require_unique(field, member);
      read_value({.field = field}, member);
    }
  }

  void read_section(KeySection section, const YamlNode& node) {
    for (const YamlNode& entry : members_of(node)) {
      const Assignment owner{.section = section, .subject = lower_case(entry.key)};
      check_subject(owner, entry);
      require_unique(owner.key(), entry);
      if (section == KeySection::kNames) {
        read_value(owner, entry);
        continue;
      }
      if (section == KeySection::kLayouts && members_of(entry).empty()) {
        refuse(entry, "the layout " + quote(entry.key) + " is empty",
               "indent its pattern under it");
      }
      for (const YamlNode& member : members_of(entry)) {
        Assignment assignment = owner;
        assignment.field = match_key(member, key_names(section));
        require_unique(assignment.key(), member);
        if (assignment.field == "tiers") {
          read_remote_tiers(owner, member);
        } else {
          read_value(std::move(assignment), member);
        }
      }
    }
  }

  // A remote's tier is written `fast: /path`, or like a local tier as `fast: {path: /path}`.
  void read_remote_tiers(const Assignment& remote, const YamlNode& node) {
    for (const YamlNode& tier : members_of(node)) {
      check_subject({.section = KeySection::kTiers, .subject = lower_case(tier.key)}, tier);
      Assignment assignment = remote;
      assignment.field = std::string(kRemoteTierPrefix) + lower_case(tier.key);
      if (tier.kind != Kind::kMap) {
        require_unique(assignment.key(), tier);
        read_value(assignment, tier);
        continue;
      }
      for (const YamlNode& member : tier.children) {
        match_key(member, {"path"});
        require_unique(assignment.key(), member);
        read_value(assignment, member);
      }
    }
  }

  void read_value(Assignment assignment, const YamlNode& node) {
    assignment.origin = origin_of(node);
    assignment.text = node.text;
    if (assignment.section == KeySection::kLayouts) {
      assignment.text = layout_text(assignment, node);
    } else if (node.kind == Kind::kList && key_of(assignment).is_list) {
      std::vector<std::string> words;
      for (const YamlNode& item : node.children) {
        if (item.kind != Kind::kText)
          assignment.refuse("this setting takes a list of words", "write it like [a, b]");
        words.push_back(item.text);
      }
      assignment.text = words.empty() ? "none" : join_list(words);
    } else if (node.kind == Kind::kList || node.kind == Kind::kMap) {
      assignment.refuse("this setting takes a single value",
                        "check the indentation and the brackets");
    }
    assignments_.push_back(std::move(assignment));
  }

  std::string_view path_;
  std::map<std::string, int> lines_;  // The line of each key that has been seen.
  Layer assignments_;
};

}  // namespace

Layer parse_settings_file(std::string_view bytes, const std::string& path) {
  return assignments_in(parse_document(bytes, path), path);
}

Layer assignments_in(const YamlNode& root, const std::string& path) {
  return SettingsFileReader(path).read(root);
}

std::vector<LayoutDescription> read_layout_descriptions(std::string_view yaml,
                                                        const std::string& origin) {
  std::vector<FieldMap> layouts;
  for (const Assignment& value : interpreted(parse_settings_file(yaml, origin))) {
    if (layouts.empty() || layouts.back().begin()->second.subject != value.subject)
      layouts.emplace_back();
    layouts.back()[value.field] = value;
  }
  std::vector<LayoutDescription> descriptions;
  for (const FieldMap& fields : layouts) descriptions.push_back(resolve_layout(fields));
  return descriptions;
}

}  // namespace stage
