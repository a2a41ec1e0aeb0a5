#include "core/settings/settings_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/text.h"
#include "core/settings/document.h"
#include "core/settings/layout_keys.h"
#include "io/base/error.h"

namespace stage {
namespace {

using Kind = YamlNode::Kind;

constexpr std::string_view kSlurmPrefix = "slurm.";

// What max_files, Max-Files and maxFiles have in common.
std::string bare_key(std::string_view key) { return join_list(split(lower_case(key), "_- "), ""); }

std::string layout_text(const Assignment& assignment, const YamlNode& node) {
  const auto text_of = [&](const YamlNode& value) {
    if (value.kind == Kind::kMap) {
      assignment.refuse(
          "it takes text, not `key: value` pairs",
          "put quotes around what starts with a brace, and no space after a colon in it");
    }
    if (value.kind == Kind::kList)
      assignment.refuse("it takes a single value", "leave out the brackets");
    return value.text;
  };
  if (node.kind != Kind::kList || !is_layout_list(assignment.field)) return text_of(node);
  std::vector<std::string> files;
  for (const YamlNode& item : node.children) files.push_back(text_of(item));
  return files.empty() ? "none" : join_list(files);
}

class FileReader {
 public:
  explicit FileReader(std::string_view path) : path_(path) {}

  std::vector<Assignment> read(const YamlNode& root) {
    std::vector<std::string> keys = fields_of(KeySection::kTop);
    std::erase_if(keys, [](const std::string& key) { return key.starts_with(kSlurmPrefix); });
    keys.insert(keys.end(), {"slurm", "tiers", "names", "remotes", "layouts"});
    for (const YamlNode& member : members_of(root)) {
      const std::string key = match_key(member, keys);
      claim(key, member);
      if (key == "tiers") {
        read_section(KeySection::kTiers, member);
      } else if (key == "names") {
        read_section(KeySection::kNames, member);
      } else if (key == "remotes") {
        read_section(KeySection::kRemotes, member);
      } else if (key == "layouts") {
        read_section(KeySection::kLayouts, member);
      } else if (key == "slurm") {
        read_slurm(member);
      } else {
        read_value({.field = key}, member);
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

  void claim(const std::string& key, const YamlNode& member) {
    const auto [first, is_new] = lines_.emplace(key, member.line);
    if (is_new) return;
    refuse(member, fmt::format("{} is set twice, first on line {}", key, first->second),
           "merge the two, or remove one");
  }

  // A subject must be told from a path, and a tier or a remote from a host and from `hf:`.
  void check_subject(const Assignment& owner, const YamlNode& member) const {
    if (owner.section == KeySection::kNames) {
      if (owner.subject.find_first_of("/:") == std::string::npos && owner.subject[0] != '.') return;
      refuse(member, quote(member.key) + " cannot be a name: it reads as a location",
             "leave out slashes, colons and a leading dot, and put a space after `name:`");
    }
    if (owner.section == KeySection::kLayouts) {
      const std::vector<std::string> fields = fields_of(KeySection::kLayouts);
      if (is_word(owner.subject, "_-") && std::ranges::count(fields, owner.subject) == 0) return;
      refuse(member, quote(member.key) + " cannot name a layout",
             "give it a name of letters, digits, '-' and '_', and indent its keys under that");
    }
    if (is_word(owner.subject, "_-") && owner.subject != "hf") return;
    refuse(member, quote(member.key) + " cannot name a tier or a remote",
           "use letters, digits, '-' and '_'; hf is taken");
  }

  void read_slurm(const YamlNode& node) {
    std::vector<std::string> keys;
    for (const std::string& field : fields_of(KeySection::kTop)) {
      if (field.starts_with(kSlurmPrefix)) keys.push_back(field.substr(kSlurmPrefix.size()));
    }
    for (const YamlNode& member : members_of(node)) {
      const std::string field = std::string(kSlurmPrefix) + match_key(member, keys);
      claim(field, member);
      read_value({.field = field}, member);
    }
  }

  void read_section(KeySection section, const YamlNode& node) {
    for (const YamlNode& entry : members_of(node)) {
      const Assignment owner{.section = section, .subject = lower_case(entry.key)};
      check_subject(owner, entry);
      claim(owner.key(), entry);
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
        assignment.field = match_key(member, fields_of(section));
        claim(assignment.key(), member);
        if (assignment.field == "tiers") {
          read_remote_tiers(owner, member);
        } else {
          read_value(std::move(assignment), member);
        }
      }
    }
  }

  // Each is written `fast: /path`, or `fast: {path: /path}` as a tier of this machine is.
  void read_remote_tiers(const Assignment& remote, const YamlNode& node) {
    for (const YamlNode& tier : members_of(node)) {
      check_subject({.section = KeySection::kTiers, .subject = lower_case(tier.key)}, tier);
      Assignment assignment = remote;
      assignment.field = "tiers." + lower_case(tier.key);
      if (tier.kind != Kind::kMap) {
        claim(assignment.key(), tier);
        read_value(assignment, tier);
        continue;
      }
      for (const YamlNode& member : tier.children) {
        match_key(member, {"path"});
        claim(assignment.key(), member);
        read_value(assignment, member);
      }
    }
  }

  void read_value(Assignment assignment, const YamlNode& node) {
    assignment.origin = origin_of(node);
    assignment.text = node.text;
    if (assignment.section == KeySection::kLayouts) {
      assignment.text = layout_text(assignment, node);
    } else if (node.kind == Kind::kList &&
               (assignment.field == "rescue_to" || assignment.field == "quota" ||
                assignment.field == "schedule_with" ||
                (assignment.field == "lasting" && assignment.section == KeySection::kRemotes))) {
      std::vector<std::string> words;
      for (const YamlNode& item : node.children) {
        if (item.kind != Kind::kText)
          assignment.refuse("not a list of words", "write it like [a, b]");
        words.push_back(item.text);
      }
      assignment.text = words.empty() ? "none" : join_list(words);
    } else if (node.kind == Kind::kList || node.kind == Kind::kMap) {
      assignment.refuse("it takes a single value", "check the indentation and the brackets");
    }
    assignments_.push_back(std::move(assignment));
  }

  std::string_view path_;
  std::map<std::string, int> lines_;  // Of the keys seen so far.
  std::vector<Assignment> assignments_;
};

}  // namespace

std::vector<Assignment> parse_settings_file(std::string_view bytes, const std::string& path) {
  return assignments_in(parse_document(bytes, path), path);
}

std::vector<Assignment> assignments_in(const YamlNode& root, const std::string& path) {
  return FileReader(path).read(root);
}

}  // namespace stage
