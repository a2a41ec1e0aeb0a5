#include "core/commands/node_outcome.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/escape.h"
#include "core/base/stored_json.h"

namespace stage {
namespace {

constexpr const char* kOutcomeFormat = "node-outcome";
constexpr std::string_view kAnswerMark = "<stage-answer>";

}  // namespace

// The outcome lies between two marks, because srun breaks a long line into several, and a site's
// prolog may print other text.
NodeOutcome NodeOutcome::decode(std::string_view output) {
  const std::size_t mark = std::min(output.find(kAnswerMark), output.size());
  output.remove_prefix(std::min(mark + kAnswerMark.size(), output.size()));
  const StoredJson json(output.substr(0, output.rfind(kAnswerMark)), "the answer of a node");
  json.expect_format(kOutcomeFormat);
  return {Outcome{.action = json.flag("copied") ? Action::kPublish : Action::kNone,
                  .reason = json.text("reason"),
                  .source = json.text("source"),
                  .item = json.text("item"),
                  .path = json.text("path"),
                  .files = json.number("files"),
                  .bytes_total = json.number("bytes_total"),
                  .bytes_copied = json.number("bytes_copied"),
                  .checked = json.text("checked"),
                  .id = Digest::from_hex(json.text("id")).value_or(Digest())},
          json.text("node"), json.text("id")};
}

std::string NodeOutcome::encode() const {
  nlohmann::ordered_json json = new_stored_json(kOutcomeFormat);
  json["node"] = escape_name(node);
  json["id"] = escape_name(id);
  json["copied"] = outcome.action != Action::kNone;
  json["reason"] = escape_name(outcome.reason);
  json["source"] = escape_name(outcome.source);
  json["item"] = escape_name(outcome.item);
  json["path"] = escape_name(outcome.path);
  json["files"] = outcome.files;
  json["bytes_total"] = outcome.bytes_total;
  json["bytes_copied"] = outcome.bytes_copied;
  json["checked"] = escape_name(outcome.checked);
  return fmt::format("{0}{1}{0}", kAnswerMark, json.dump(-1, ' ', true));
}

}  // namespace stage
