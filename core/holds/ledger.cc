#include "core/holds/ledger.h"

#include <fmt/format.h>

#include <sstream>

#include "core/base/text.h"
#include "core/items/draft_folder.h"
#include "core/tiers/create.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

// A writer renews its entry every few seconds. The margin is wide because its clock may be off.
constexpr std::chrono::minutes kHeartbeatTimeout{10};
constexpr const char* kNone = "none";

std::optional<LedgerEntry> parse(const std::string& name) {
  std::istringstream fields(replace_all(name, ".", " "));
  LedgerEntry entry{.name = name};
  int version = 0;
  std::uint32_t seconds = 0;
  fields >> version >> entry.owner >> entry.draft >> entry.slot >> entry.size.bytes >>
      entry.size.files >> entry.bytes_written >> seconds >> entry.writer;
  if (!fields || version != 1) return std::nullopt;
  entry.time = Time(std::chrono::seconds(seconds));
  if (entry.draft == kNone) entry.draft.clear();
  return entry;
}

}  // namespace

std::vector<LedgerEntry> UsageTable::entries() const {
  std::vector<LedgerEntry> entries;
  const std::optional<Folder> folder = state_.find(StateSection::kSpace);
  for (const std::string& name : names_in(folder)) {
    if (std::optional<LedgerEntry> entry = parse(name)) entries.push_back(std::move(*entry));
  }
  return entries;
}

bool UsageTable::is_being_filled(const LedgerEntry& entry) const {
  return entry.writer != kNoWriter && !is_proved_dead(entry.writer) &&
         entry.time > context_.caller.now() - kHeartbeatTimeout;
}

void UsageTable::write(LedgerEntry& entry) const {
  entry.owner = context_.caller.user.id;
  entry.time = context_.caller.now();
  const auto or_none = [](const std::string& text) { return text.empty() ? kNone : text; };
  const std::string name =
      fmt::format("1.{}.{}.{}.{}.{}.{}.{}.{}", entry.owner, or_none(entry.draft),
                  or_none(entry.slot), entry.size.bytes, entry.size.files, entry.bytes_written,
                  std::chrono::floor<std::chrono::seconds>(entry.time).time_since_epoch().count(),
                  entry.writer);
  if (name == entry.name) return;
  const Folder folder = state_.make(StateSection::kSpace);
  if (!entry.name.empty() && folder.status_of(entry.name)) {
    folder.rename(entry.name, folder, name);
  } else {
    give_access(folder.create_file(name, state_.file_permissions().mode),
                state_.file_permissions());
  }
  entry.name = name;
}

void UsageTable::remove(const LedgerEntry& entry) const {
  const std::optional<Folder> folder = state_.find(StateSection::kSpace);
  if (folder && !entry.name.empty()) folder->remove_file(entry.name);
}

std::optional<Amount> UsageTable::own_trash() const {
  for (const LedgerEntry& entry : entries()) {
    if (entry.owner == context_.caller.user.id && entry.draft.empty()) return entry.size;
  }
  return std::nullopt;
}

void UsageTable::set_own_trash(Amount size) const {
  bool is_right = size == Amount();
  for (const LedgerEntry& entry : entries()) {
    if (entry.owner != context_.caller.user.id || !entry.draft.empty()) continue;
    if (!is_right && entry.size == size) {
      is_right = true;
    } else {
      remove(entry);
    }
  }
  LedgerEntry entry{.size = size, .bytes_written = size.bytes, .writer = std::string(kNoWriter)};
  if (!is_right) write(entry);
}

}  // namespace stage
