#include "core/commands/takeover.h"

#include "cli/print.h"
#include "core/base/escape.h"

namespace stage {
namespace {

void run_takeover(const Invocation& invocation) {
  Context& context = invocation.context;
  const Arguments& arguments = invocation.arguments;
  const Takeover result = take_over(context, {.user = arguments.required("USER"),
                                              .location = arguments.value("LOCATION"),
                                              .options = {.verify = arguments.has("--verify")}});
  Json json{{"dry_run", context.dry_run},
            {"items", Json::array()},
            {"tags", Json::array()},
            {"left", Json::array()}};
  std::string text;
  for (const Outcome& copy : result.copies) {
    json["items"].push_back(
        {{"source", copy.source}, {"path", copy.item}, {"bytes_total", copy.bytes_total}});
    const char* verb = copy.action == Action::kNone ? " was already"
                       : context.dry_run            ? " would be"
                                                    : " is";
    text += printable(context.describe(copy.source) + verb + " copied to " +
                      context.describe(copy.item)) +
            "\n";
  }
  for (const TagMove& move : result.tags) {
    json["tags"].push_back(to_json(move));
    text += printable(describe(context, move)) + "\n";
  }
  std::optional<Error> failure;
  for (const auto& [path, why] : result.left) {
    json["left"].push_back({{"path", path}, {"reason", why.what()}});
    context.reporter.warn("leaving " + path + ": " + why.what());
    if (!failure)
      failure = Error(why.failure(), "could not take over " + count_of(result.left.size(), "item"),
                      why.failure() == Failure::kDamaged
                          ? "ask the owner to run stage verify --repair on it"
                          : why.remedy())
                    .about(path);
  }
  invocation.wants_json() ? print_json(invocation, json, failure) : invocation.out.write(text);
  if (failure) throw Error(*failure);
}

}  // namespace

Command takeover_command() {
  return {
      "takeover",
      "Make your own copies of a leaving colleague's models",
      "Copies what the colleague has staged on the shared tiers, and moves the tags to your "
      "copies. The colleague's own files stay.",
      "stage takeover bob",
      with_reading_options({{"USER", Option::kRequired, "", "The colleague's name or number"},
                            {"LOCATION", Option::kValue, "", "Take only what is in this folder"},
                            {"--verify", Option::kSwitch, "", "Read each copy back from storage"},
                            dry_run_option()}),
      run_takeover};
}

}  // namespace stage
