// What people type: settings, locations, globs, amounts and names.

#include <fmt/format.h>

#include <algorithm>

#include "cli/parse.h"
#include "core/base/encoding.h"
#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/items/tags.h"
#include "core/items/version_name.h"
#include "core/locations/location.h"
#include "core/remotes/place.h"
#include "core/settings/document.h"
#include "core/settings/expansion.h"
#include "daemon/schedule/time_of_day.h"
#include "fuzz/phantom_site.h"
#include "fuzz/target.h"
#include "io/base/path.h"
#include "policies/filter.h"

namespace stage::fuzz {
namespace {

using namespace std::string_literals;

constexpr const char* kSettings = R"(site: none  # or lumi
jobs: 8
bwlimit: 1.5G/s
tiers:
  fast: &fast {path: "${FAST}", budget: 800GiB, max_files: 500000, group: proj, lease: 24h}
  work: {ends: "2027-06-30 18:00:00.5 +02:00"}
  scratch: {purge_after: 40 days, rescue_before: 7d, rescue_to: [work, fast]}
  archive:
    <<: *fast
    path: ~/archive/
    compress: zstd
    quota_command: echo 1 2
names:
  model: work:models/a
)";
constexpr const char* kMoreSettings = R"(remotes:
	mover: {ssh: ann@mover.invalid, shell: false, tiers: {work: /far}}
	store: {rclone: "store:bucket"}
layouts:
	mine: {pattern: "snap_{step}", marker: DONE, required: [a.pt, "../{name}.json"]}
slurm: {partition: serial, time_limit: "1-02:00:00"}
)";

template <typename Parse>
auto typed(const Parse& parse) {
  return unless_refused(Failure::kUsage, parse);
}

bool is_argument(const std::string& input) { return input.find('\0') == std::string::npos; }

std::string utf16_of(const std::string& ascii) {
  std::string bytes = "\xff\xfe";
  for (const char c : ascii) bytes += {c, '\0'};
  return bytes;
}

std::string flattened(const YamlNode& node) {
  require(std::ranges::none_of(node.text, is_control), "a value has no control character");
  std::string text = fmt::format("{}:{}={}(", node.line, node.key, node.text);
  for (const YamlNode& child : node.children) text += flattened(child);
  return text + ")";
}

bool document(const std::string& input) {
  const auto read = [](const std::string& bytes) {
    return typed([&] { return flattened(parse_document(bytes, "a.yaml")); });
  };
  const std::optional<std::string> tree = read(input);
  if (tree &&
      std::ranges::all_of(input, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); })) {
    require(read(utf16_of(replace_all(input, "\n", "\r\n"))) == tree,
            "a file from Windows means the same");
  }
  return tree.has_value();
}

bool encoding(const std::string& input) {
  const auto text = typed([&] { return decode_text(input, "a.yaml"); });
  if (!text) return false;
  require(text->find_first_of("\r\0"s) == std::string::npos,
          "text has no carriage return and no NUL");
  require(replace_invalid_utf8(*text, [](unsigned char) { return "?"; }) == *text ||
              input.find("\0\0"s) != std::string::npos,
          "text from UTF-8 or UTF-16 is valid UTF-8");
  return true;
}

bool settings(const std::string& input) {
  const auto read = typed([&] { return settings_with(input); });
  if (!read) return false;
  for (const Tier& tier : read->tiers) {
    require(tier.path.starts_with('/') && is_argument(tier.path), "a tier's path is absolute");
    require(!tier.lasting || !tier.purge_after, "a purged tier never counts as lasting");
  }
  for (const Remote& remote : read->remotes) {
    require(remote.ssh.empty() != remote.rclone.empty(), "a remote is of one kind");
    require(!remote.ssh.starts_with('-'), "a host is not an option");
  }
  return true;
}

// Teammates write it, so whatever it holds is no error, and takes nothing away.
bool project_file(const std::string& input) {
  static const Settings without = settings_with("");
  const Settings with = settings_with("", input);
  require(with.remotes.empty(), "a project names no host");
  require(with.tiers.size() == without.tiers.size(), "a project adds no tier");
  for (const Tier& before : without.tiers) {
    const Tier& after = with.tier(before.name);
    require(after.path == before.path && after.quota_command.empty(),
            "a project moves no tier and names no program");
    require(after.shared == before.shared && after.group == before.group,
            "a project adds no reader");
    require(!after.has_own_rescue_to, "a project starts no copy from a tier that ends");
    require(after.lease >= before.lease && after.keep_trash >= before.keep_trash &&
                (before.lasting || !after.lasting),
            "a project shortens no protection");
  }
  return with.warnings.empty();
}

bool location(const std::string& input) {
  if (!is_argument(input)) return false;
  PhantomSite site;
  const auto expansion =
      typed([&] { return expand_location(input, site.context.caller.environment); });
  require(!expansion || expansion->text.empty() != expansion->fault.empty(),
          "a location is filled in or faulted");
  const auto far = typed([&] { return locate_remote(site.context, input); });
  if (far && *far) {
    const RemotePlace& place = **far;
    require(place.path.starts_with('/') && stays_inside(place.path.substr(1)),
            "a far path is tidy");
    require(!place.transport->remote().ssh.starts_with('-'), "a host is not an option");
    const auto again = locate_remote(site.context, place.location());
    require(again && again->path == place.path, "a location that is printed names the same place");
    return true;
  }
  const auto near =
      unless_refused(Failure::kNotFound, [&] { return locate_source(site.context, input); });
  require(!near || (near->path.starts_with('/') && is_tidy_relative(near->path.substr(1))),
          "a path is resolved");
  return near.has_value();
}

// A glob, a newline and a path.
bool glob(const std::string& input) {
  const std::vector<std::string> parts = parts_of(input, "\n");
  if (parts.size() != 2 || !is_argument(input) || parts[1].empty() || !is_tidy_relative(parts[1]))
    return false;
  const std::string& path = parts[1];
  const Filter only{.include = {parts[0]}};
  const Filter without{.exclude = {parts[0]}};
  require(only.takes(path) != without.takes(path), "--include and --exclude divide the files");
  require(!only.takes(path) || only.takes(path + "/a"), "a folder that matches takes all in it");
  return only.takes(path);
}

bool amount(const std::string& input) {
  const auto size = typed([&] { return parse_size(input); });
  const auto rate = typed([&] { return parse_rate(input); });
  const auto count = typed([&] { return parse_count(input); });
  const auto duration = typed([&] { return parse_duration(input); });
  const auto time = typed([&] { return TimeOfDay::parse(input).text(); });
  require(!count || size == count, "a count is so many bytes");
  require(rate != 0 && (!rate || !size || rate == size), "a rate is a size above zero");
  require(typed([&] { return parse_size(" " + lower_case(input) + "\t"); }) == size,
          "case and spaces do not count");
  if (size && *size < (std::uint64_t{1} << 59)) {
    const std::uint64_t shown = parse_size(format_size(*size));
    require(std::max(shown, *size) - std::min(shown, *size) <= *size / 19,
            "a size is shown nearly right");
  }
  if (duration) {
    const std::chrono::seconds shown = parse_duration(format_duration(*duration));
    require(shown <= *duration && *duration - shown <= *duration / 24,
            "a duration is shown nearly right");
  }
  require(!time || TimeOfDay::parse(*time).text() == time, "a time of day is read as it is shown");
  return size || rate || duration || time;
}

bool name(const std::string& input) {
  const std::string shown = printable(input);
  require(std::ranges::none_of(shown, is_control) && printable(shown) == shown,
          "a name can be printed");
  require(is_argument(unescape_name(input).value_or("")), "no stored name has a NUL");
  if (!is_argument(input)) return false;
  const std::string stored = escape_name(input);
  require(unescape_name(stored) == input, "a name is stored reversibly");
  const auto is_c1_control = [](unsigned char first, unsigned char second) {
    return first == 0xC2 && second < 0xA0;
  };
  require(std::ranges::none_of(stored, is_control) &&
              std::ranges::adjacent_find(stored, is_c1_control) == stored.end() &&
              replace_invalid_utf8(stored, [](unsigned char) { return ""; }) == stored,
          "a stored name is UTF-8 with no control character");
  const auto version = typed([&] {
    check_item_name(input);
    return version_name(input, hash(input), 2);
  });
  require(!version || (name_without_version(*version) == input && stays_inside(*version)),
          "a version is known by its name");
  return version.has_value();
}

bool tag_name(const std::string& input) {
  require(
      !why_no_tag(version_name(input, hash(input), 1 + static_cast<int>(input.size() % 3))).empty(),
      "no version is a tag");
  if (!why_no_tag(input).empty()) return false;
  require(name_without_version(input) == input &&
              name_without_version(lower_case(input)) == lower_case(input),
          "no tag is a version");
  require(is_bare_name(input) && !input.starts_with('-') && std::ranges::count(input, '@') == 1,
          "a tag is neither a path nor an option");
  require(escape_name(input) == input && printable(input) == input, "a tag is shown as it is");
  return true;
}

// A word to a line.
bool command_line(const std::string& input) {
  if (!is_argument(input)) return false;
  const auto line = typed([&] { return parse_command_line(spelled_out(parts_of(input, "\n"))); });
  require(!line || line->command || !line->help.empty(), "a line asks for a command or for help");
  return line.has_value();
}

}  // namespace

std::vector<Target> typed_targets() {
  return {
      {"document",
       document,
       {kSettings, kMoreSettings, "```yaml\na: [b, {c: ~, d: ${E}}]\nf: >-\n  g\n```\n"}},
      {"encoding",
       encoding,
       {"\xef\xbb\xbf\ta:\xc2\xa0\xc3\xa9\r\n", utf16_of("a: b\r\n") + "\x3d\xd8\x00\xde"s,
        "\0a\0:\0\n"s}},
      {"settings", settings, {kSettings, kMoreSettings, "site: leonardo\nproject: a\n"}},
      {"project_file",
       project_file,
       {"tiers: {fast: {budget: 1T, max_files: 9}}\nnames: {a: 'work:a'}\n"}},
      {"location",
       location,
       {"a/../b", "model", "work:a/./b/", "$WORK/${HOME}", "~/a", "hf:org/name@main",
        "mover:work/a", "store:a/b", "ann@host.invalid:/a"}},
      {"glob", glob, {"*.bin\na/b.bin", "./a/[b-d]?/\na/bc/d", "\\**\n*a"}},
      {"amount",
       amount,
       {"312", "1.5 tb", "800GiB", "500M/s", "500_000", "3m 20s", "40 days", "11:15 PM"}},
      {"name",
       name,
       {"model", "a@0123456789a", "\xc3\xa9%41\xff", "right-to-left\xd8\x9c", "\xc2\x9b"}},
      {"tag_name", tag_name, {"chat@prod", "A.b_c+d@v1-2", "a@0123456789a", "a@0123456789ab-x"}},
      {"command_line",
       command_line,
       {"pull\nwork:a\n--to\nfast\n--exclude=*.bin", "watch\nrun\n--\npython\n-u", "--help",
        "help\nls", "sweep\n-nv"}}};
}

}  // namespace stage::fuzz
