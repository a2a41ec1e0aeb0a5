#include "core/settings/document.h"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "core/base/encoding.h"
#include "core/base/text.h"
#include "core/settings/settings.h"
#include "io/base/error.h"

namespace stage {
namespace {

using Kind = YamlNode::Kind;

constexpr std::size_t kDepthMax = 8;
constexpr std::size_t kTextMaxBytes = 4096;
constexpr std::size_t kExpandedMaxBytes = 4 << 20;
// On some malformed input, yaml-cpp finds empty documents without end.
constexpr int kDocumentsMax = 8;

// In `{path: ${VAR}}`, YAML would take the inner braces for a map. These private-use characters
// replace them while yaml-cpp reads the text.
constexpr std::string_view kHiddenOpen = "\ue000";
constexpr std::string_view kHiddenClose = "\ue001";

std::string hide_variable_braces(std::string_view text) {
  std::string result;
  for (std::size_t at = text.find("${"); at != text.npos; at = text.find("${")) {
    result += text.substr(0, at + 1);
    text.remove_prefix(at + 2);
    const std::size_t end = text.find_first_of("{}\n");
    if (end == text.npos || text[end] != '}') {
      result += '{';
      continue;
    }
    result.append(kHiddenOpen).append(text.substr(0, end)).append(kHiddenClose);
    text.remove_prefix(end + 1);
  }
  return result.append(text);
}

// Turns the tabs that indent a line into spaces, up to the next multiple of `columns`.
std::string expand_indentation(std::string_view text, std::size_t columns) {
  std::string result;
  std::size_t line_start = 0;
  bool indenting = true;
  for (const char c : text) {
    if (c == '\t' && indenting) {
      result.append(columns - (result.size() - line_start) % columns, ' ');
      continue;
    }
    result += c;
    indenting = c == '\n' || (indenting && c == ' ');
    if (c == '\n') line_start = result.size();
  }
  return result;
}

// Text pasted from a manual or a chat often brings its Markdown fences along.
std::string comment_out_fences(const std::string& text) {
  return replace_all("\n" + text, "\n```", "\n#").substr(1);
}

std::size_t memory_bytes(const YamlNode& node) {
  std::size_t bytes = sizeof node + node.key.size() + node.text.size();
  for (const YamlNode& child : node.children) bytes += memory_bytes(child);
  return bytes;
}

// Between braces, YAML reads `budget: 1,500G` as `budget: 1` and a key `500G` with no value.
bool is_rest_of_number(const YamlNode& member, const YamlNode& previous) {
  return member.kind == Kind::kEmpty && member.line == previous.line && is_digit(member.key[0]) &&
         !previous.text.empty() && is_digit(previous.text.back());
}

// Carries out a merge key: adds to `map` each member of `source` whose key is not `taken` yet.
// `source` is a map or a list of maps.
void inherit(YamlNode& map, const YamlNode& source, std::set<std::string>& taken) {
  for (const YamlNode& child : source.children) {
    if (source.kind == Kind::kList) {
      inherit(map, child, taken);
    } else if (taken.insert(lower_case(child.key)).second) {
      map.children.push_back(child);
    }
  }
}

// Builds the tree from the parser's events. Unlike YAML::Load(), it can stop as soon as a limit is
// passed.
class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view text, std::string_view path) : text_(text), path_(path) {}

  YamlNode take_root() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (++documents_ > kDocumentsMax) refuse(mark.line + 1, "not valid YAML: stray punctuation");
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto at = static_cast<std::size_t>(mark.pos);
    if (at < text_.size() && text_[at] == '~') return OnScalar(mark, "", anchor, "~");
    add({.line = mark.line + 1}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                const std::string& value) override {
    const int line = mark.line + 1;
    std::string text = replace_all(replace_all(trim(value), kHiddenOpen, "{"), kHiddenClose, "}");
    if (text.size() > kTextMaxBytes) refuse(line, "a value is longer than 4096 bytes");
    std::ranges::replace(text, '\t', ' ');
    if (std::ranges::any_of(text, is_control)) {
      refuse(line, quote(text) + " holds a line break or a control character");
    }
    const Kind kind = text.empty() ? Kind::kEmpty : Kind::kText;
    add({.kind = kind, .text = std::move(text), .line = line}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) refuse(mark.line + 1, "an alias refers to what contains it");
    charge(memory_bytes(found->second), mark.line + 1);
    add(found->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Kind::kList, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Kind::kMap, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  [[noreturn]] void refuse(int line, std::string_view cause) const {
    throw Error(Failure::kUsage, fmt::format("{}:{}: {}", path_, line, cause),
                "write the settings as plain `key: value` lines");
  }

  // Counts the memory of the tree, which aliases can make far larger than the file.
  void charge(std::size_t bytes, int line) {
    expanded_bytes_ += bytes;
    if (expanded_bytes_ > kExpandedMaxBytes) refuse(line, "the settings expand to more than 4 MiB");
  }

  void open(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (open_.size() == kDepthMax) refuse(mark.line + 1, "nested more than 8 levels deep");
    open_.emplace_back(YamlNode{.kind = kind, .line = mark.line + 1}, anchor);
  }

  void close() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    if (node.kind == Kind::kMap) pair_up(node);
    add(std::move(node), anchor);
  }

  // The parser gives a map's keys and values in turn. This makes a member of each pair.
  void pair_up(YamlNode& map) const {
    std::vector<YamlNode> parts = std::exchange(map.children, {});
    YamlNode merged{.kind = Kind::kList};
    std::set<std::string> taken;
    for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
      if (parts[i].kind != Kind::kText) refuse(parts[i].line, "a key is missing or is not text");
      YamlNode& member = parts[i + 1];
      member.key = parts[i].text;
      member.line = parts[i].line;
      if (member.key == "<<" && !member.children.empty()) {
        merged.children.push_back(std::move(member));
      } else if (!map.children.empty() && is_rest_of_number(member, map.children.back())) {
        map.children.back().text.append(",").append(member.key);
      } else {
        taken.insert(lower_case(member.key));
        map.children.push_back(std::move(member));
      }
    }
    inherit(map, merged, taken);
  }

  void add(YamlNode node, YAML::anchor_t anchor) {
    charge(sizeof node + node.text.size(), node.line);
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    if (!open_.empty()) {
      open_.back().first.children.push_back(std::move(node));
    } else if (node.kind != Kind::kEmpty) {
      if (root_.kind != Kind::kEmpty) refuse(node.line, "a second YAML document begins here");
      root_ = std::move(node);
    }
  }

  std::string_view text_;
  std::string_view path_;
  std::vector<std::pair<YamlNode, YAML::anchor_t>> open_;  // The unfinished lists and maps.
  std::map<YAML::anchor_t, YamlNode> anchors_;
  std::size_t expanded_bytes_ = 0;
  int documents_ = 0;
  YamlNode root_;
};

// Throws YAML::Exception if `text` is not YAML.
YamlNode build_tree(const std::string& text, std::string_view path) {
  // Without the end marker, yaml-cpp lets an unclosed quote swallow the rest of the file.
  std::istringstream stream(text + "\n...\n");
  YAML::Parser parser(stream);
  TreeBuilder builder(text, path);
  while (parser.HandleNextDocument(builder)) continue;
  return builder.take_root();
}

}  // namespace

YamlNode parse_document(std::string_view bytes, const std::string& path) {
  if (bytes.size() > kSettingsFileMaxBytes) {
    throw Error(Failure::kUsage, path + ": larger than 256 KiB, the limit for a settings file",
                "check that this is the file that you meant");
  }
  const std::string text = hide_variable_braces(comment_out_fences(decode_text(bytes, path)));

  // YAML has no tabs, and editors differ on their width. Each level of the settings has keys of its
  // own, so a wrong width that happens to parse gives an unknown key, not another meaning.
  int line = 0;
  std::string cause;
  for (const std::size_t tab_columns : {8, 4, 2}) {
    try {
      return build_tree(expand_indentation(text, tab_columns), path);
    } catch (const YAML::Exception& error) {
      if (error.mark.line < line) continue;  // The width that got furthest is the likeliest.
      line = error.mark.line;
      cause = error.msg == YAML::ErrorMsg::DOC_IN_SCALAR ? "a quote is not closed" : error.msg;
    }
  }
  const auto lines = std::ranges::count(text, '\n') + (text.ends_with('\n') ? 0 : 1);
  throw Error(Failure::kUsage,
              fmt::format("{}:{}: not valid YAML: {}", path,
                          std::min<std::ptrdiff_t>(line + 1, lines), cause),
              "check the indentation, quotes, brackets and spaces after colons, up to that line");
}

}  // namespace stage
