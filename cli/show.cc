#include "core/commands/show.h"

#include <fmt/format.h>

#include "cli/print.h"
#include "core/base/escape.h"
#include "core/base/units.h"

namespace stage {
namespace {

constexpr std::size_t kLinesOfAList = 10;

std::string job_number(const std::string& job) { return job.substr(job.rfind(':') + 1); }

std::string state_of(const Shown& shown) {
  if (shown.item) return std::string(to_string(shown.item->state));
  return shown.checkpoint ? std::string(to_string(shown.checkpoint->inspection.state)) : "";
}

std::optional<std::uint64_t> bytes_of(const Shown& shown) {
  if (shown.bytes) return shown.bytes;
  if (shown.item) return shown.item->header.bytes;
  if (shown.run) return shown.run->bytes();
  return shown.checkpoint ? std::optional(shown.checkpoint->bytes) : std::nullopt;
}

Json to_json(const Shown& shown) {
  const Lineage lineage = shown.lineage.value_or(Lineage());
  const ListedCheckpoint checkpoint = shown.checkpoint.value_or(ListedCheckpoint());
  const Provenance* from = shown.item ? &shown.item->header.provenance : nullptr;
  Json json{
      {"path", shown.path},
      {"kind", shown.kind},
      {"id", shown.item ? Json(shown.item->header.id.hex()) : Json()},
      {"state", text_or_null(state_of(shown))},
      {"bytes_total", or_null(bytes_of(shown))},
      {"owner", user_name(shown.owner)},
      {"source", from != nullptr ? Json(from->source) : Json()},
      {"time", from != nullptr ? Json(time_text(from->time)) : Json()},
      {"origin", text_or_null(lineage.source)},
      {"user", text_or_null(lineage.user)},
      {"job", text_or_null(job_number(lineage.job))},
      {"commit", text_or_null(lineage.commit)},
      {"commit_folder", text_or_null(lineage.commit_folder)},
      {"step", or_null(checkpoint.step)},
      {"metrics", checkpoint.inspection.metrics},
      {"nan_loss", !checkpoint.inspection.nan_loss.empty()},
      {"base_model", or_null(checkpoint.inspection.base_model)},
      {"inputs", Json::array()},
      {"trained", Json::array()},
      {"copies", shown.copies},
      {"tags", Json::array()},
      {"holds", shown.holds},
      {"next_sweep", {{"action", shown.next_sweep.action}, {"reason", shown.next_sweep.reason}}}};
  for (const JobInput& input : lineage.inputs) {
    json["inputs"].push_back({{"path", input.path},
                              {"source", input.source},
                              {"name", input.name},
                              {"id", input.id != Digest() ? Json(input.id.hex()) : Json()}});
  }
  for (const std::string& path : shown.trained) json["trained"].push_back({{"path", path}});
  for (const TagMove& tag : shown.tags) json["tags"].push_back(tag.tag);
  return json;
}

// The rows of the text form: a label, and one value on each line.
class Facts {
 public:
  explicit Facts(const Invocation& invocation) : invocation_(invocation) {}

  void add(const std::string& label, const std::string& value) {
    if (!value.empty()) rows_.push_back({label, value});
  }

  void add(const std::string& label, const std::vector<std::string>& values) {
    const bool is_cut =
        values.size() > kLinesOfAList + 1 && !invocation_.arguments.has("--verbose");
    for (std::size_t i = 0; i < (is_cut ? kLinesOfAList : values.size()); ++i)
      add(i == 0 ? label : "", values[i]);
    if (is_cut)
      add("", fmt::format("and {} more; see them with --verbose", values.size() - kLinesOfAList));
  }

  void add_paths(const std::string& label, std::vector<std::string> paths) {
    for (std::string& path : paths) path = invocation_.context.describe(path);
    add(label, paths);
  }

  void print() const { print_labelled(invocation_.out, rows_); }

 private:
  const Invocation& invocation_;
  Rows rows_;
};

void add_checkpoint(const ListedCheckpoint& checkpoint, Context& context, Facts& facts) {
  const Inspection& inspection = checkpoint.inspection;
  if (checkpoint.step) facts.add("Step", std::to_string(*checkpoint.step));
  std::vector<std::string> metrics;
  for (const auto& [name, value] : inspection.metrics)
    metrics.push_back(fmt::format("{}={:.6g}", name, value));
  if (!inspection.nan_loss.empty())
    metrics.push_back("its " + inspection.nan_loss + " is NaN or infinite");
  facts.add("Metrics", metrics);
  facts.add("Base model", context.describe(inspection.base_model.value_or("")));
}

void add_lineage(const Lineage& lineage, const std::string& source, Context& context,
                 Facts& facts) {
  if (lineage.source != source) facts.add("Origin", context.describe(lineage.source));
  facts.add("User", lineage.user);
  facts.add("Job", job_number(lineage.job));
  if (!lineage.commit.empty())
    facts.add("Commit", lineage.commit + " in " + context.describe(lineage.commit_folder));
  std::vector<std::string> inputs;
  for (const JobInput& input : lineage.inputs)
    inputs.push_back(
        context.describe(input.path) +
        (input.source != input.path ? ", from " + context.describe(input.source) : ""));
  facts.add("Inputs", inputs);
}

void run_show(const Invocation& invocation) {
  Context& context = invocation.context;
  const Shown shown = show(context, invocation.arguments.required("LOCATION"));
  if (invocation.wants_json()) return print_json(invocation.out, to_json(shown));
  Facts facts(invocation);
  facts.add("Path", shown.path);
  if (shown.item) {
    const ManifestHeader& header = shown.item->header;
    facts.add("Kind", fmt::format("a copy ({}) made by {} at {}", shown.kind,
                                  user_name(shown.owner), time_text(header.provenance.time)));
    facts.add("ID", header.id.hex());
    facts.add("Source", context.describe(header.provenance.source) +
                            (header.provenance.is_weights_only() ? " (weights only)" : ""));
  } else {
    facts.add(
        "Kind",
        shown.kind + " owned by " + user_name(shown.owner) +
            (shown.run ? ", with " + count_of(shown.run->checkpoints.size(), "checkpoint") : ""));
  }
  facts.add("State", state_of(shown));
  if (const std::optional<std::uint64_t> bytes = bytes_of(shown))
    facts.add("Size", format_size(*bytes));
  if (shown.checkpoint) add_checkpoint(*shown.checkpoint, context, facts);
  if (shown.run) facts.add("Best", context.describe(shown.run->best.checkpoint));
  if (shown.lineage)
    add_lineage(*shown.lineage, shown.item ? shown.item->header.provenance.source : shown.path,
                context, facts);
  facts.add_paths("Trained from it", shown.trained);
  facts.add_paths("Copies", shown.copies);
  std::vector<std::string> tags;
  for (const TagMove& tag : shown.tags)
    tags.push_back(
        fmt::format("{}, by {} at {}", tag.tag, user_name(tag.owner), time_text(tag.time)));
  facts.add("Tags", tags);
  facts.add("Protected by", shown.holds);
  facts.add("Next sweep", shown.next_sweep.action + ": " + shown.next_sweep.reason);
  facts.print();
}

}  // namespace

Command show_command() {
  return {"show",
          "Show where something came from, and what will happen to it",
          "Prints its state, the job and the inputs that made it, its copies, tags and pins, and "
          "what the next sweep will do with it.",
          "stage show chat@prod",
          with_reading_options({{"LOCATION", Option::kRequired, "",
                                 "A checkpoint, run, model, data set, copy or tag"}}),
          run_show};
}

}  // namespace stage
