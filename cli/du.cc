#include <fmt/format.h>

#include <algorithm>

#include "cli/print.h"
#include "core/base/escape.h"
#include "core/base/units.h"
#include "core/commands/disk_usage.h"
#include "core/tiers/own_names.h"
#include "io/base/path.h"

namespace stage {
namespace {

using Shares = std::vector<std::pair<std::string, Amount>>;

Shares largest_first(const std::map<std::string, Amount>& amounts) {
  Shares shares(amounts.begin(), amounts.end());
  std::ranges::sort(shares, [](const auto& a, const auto& b) {
    return std::tie(b.second.bytes, a.first) < std::tie(a.second.bytes, b.first);
  });
  return shares;
}

Json to_json(const std::map<std::string, Amount>& amounts, const char* key) {
  Json list = Json::array();
  for (const auto& [name, size] : largest_first(amounts))
    list.push_back({{key, name}, {"bytes", size.bytes}, {"files", size.files}});
  return list;
}

Json to_json(const DiskUsage& usage) {
  Json json{{"tiers", Json::array()}, {"identical", Json::array()}, {"freeable", Json::array()}};
  for (const TierUsage& tier : usage.tiers) {
    json["tiers"].push_back({{"name", tier.tier->name},
                             {"path", tier.tier->path},
                             {"bytes", tier.total.bytes},
                             {"files", tier.total.files},
                             {"members", to_json(tier.by_member, "user")},
                             {"kinds", to_json(tier.by_kind, "kind")},
                             {"runs", to_json(tier.by_run, "path")},
                             {"unread", tier.unread}});
  }
  for (const IdenticalItems& one : usage.identical)
    json["identical"].push_back({{"paths", one.paths}, {"bytes", one.bytes}});
  for (const Freeable& one : usage.freeable)
    json["freeable"].push_back({{"path", one.path},
                                {"bytes", one.bytes},
                                {"reason", one.reason},
                                {"command", one.command}});
  return json;
}

void print_shares(const Invocation& invocation, const char* heading,
                  const std::map<std::string, Amount>& amounts, Amount total) {
  Rows rows{{heading, "SIZE", "FILES", "SHARE"}};
  for (const auto& [name, size] : largest_first(amounts)) {
    const double share = static_cast<double>(size.bytes) /
                         static_cast<double>(std::max<std::uint64_t>(total.bytes, 1));
    rows.push_back({name_of(name) == kStateFolder ? "(trash and unfinished copies)"
                    : name.starts_with('/')       ? invocation.context.describe(name)
                                                  : name,
                    format_size(size.bytes), std::to_string(size.files),
                    fmt::format("{} {:3.0f}%", bar_of(share), share * 100)});
  }
  if (!amounts.empty()) print_list(invocation, rows);
}

std::vector<std::string> described(Context& context, std::vector<std::string> paths) {
  for (std::string& path : paths) path = context.describe(path);
  return paths;
}

void run_du(const Invocation& invocation) {
  Context& context = invocation.context;
  const DiskUsage usage = disk_usage(context, invocation.arguments.value("TIER"));
  if (invocation.wants_json()) return print_json(invocation.out, to_json(usage));
  for (const TierUsage& tier : usage.tiers) {
    invocation.out.write(fmt::format(
        "{}{} holds {} in {}.\n", &tier == &usage.tiers.front() ? "" : "\n", tier.tier->name,
        format_size(tier.total.bytes), count_of(tier.total.files, "file")));
    if (!tier.unread.empty())
      invocation.out.write(
          printable("Closed to you, and not counted: " + some_of(described(context, tier.unread))) +
          "\n");
    print_shares(invocation, "MEMBER", tier.by_member, tier.total);
    print_shares(invocation, "KIND", tier.by_kind, tier.total);
    print_shares(invocation, "RUN OR FOLDER", tier.by_run, tier.total);
  }
  Rows identical{{"EACH", "IDENTICAL COPIES"}};
  for (const IdenticalItems& one : usage.identical)
    identical.push_back({format_size(one.bytes), some_of(described(context, one.paths))});
  if (!usage.identical.empty()) print_list(invocation, identical);
  Rows freeable{{"SPARE", "TO FREE IT"}};
  for (const Freeable& one : usage.freeable) {
    freeable.push_back(
        {format_size(one.bytes),
         one.command + "  # " +
             (one.command == "stage sweep" ? context.describe(one.path) + ": " : "") + one.reason});
  }
  usage.freeable.empty()
      ? invocation.out.write(
            "\nstage knows of nothing that could safely be freed. A copy stays while it is pinned "
            "or\ntagged, and for some time after each pull. `stage show PATH` gives the reason.\n")
      : print_list(invocation, freeable);
}

}  // namespace

Command du_command() {
  return {"du",
          "Show what fills a tier, and what could safely be freed",
          "Adds up a tier by owner, by kind and by run. It deletes nothing, but prints the "
          "commands that would free space.",
          "stage du work",
          with_reading_options(
              {{"TIER", Option::kValue, "", "The tier to measure (default: the shared ones)"}}),
          run_du};
}

}  // namespace stage
