#include "core/commands/tag.h"

#include "cli/print.h"
#include "io/process/accounts.h"

namespace stage {
namespace {

void print_moves(const Invocation& invocation, const char* key, const std::vector<TagMove>& moves,
                 const std::set<std::string>& gone = {}) {
  Context& context = invocation.context;
  const auto shown = [&](const std::string& item) {
    return item.empty() ? "-" : context.describe(item);
  };
  Json list = Json::array();
  Rows rows{{"TAG", "ITEM", "BY", "WHEN", "BEFORE"}};
  for (const TagMove& move : moves) {
    list.push_back(to_json(move));
    if (gone.contains(move.item)) list.back()["gone"] = true;
    rows.push_back({move.tag, shown(move.item) + (gone.contains(move.item) ? " (gone)" : ""),
                    user_name(move.owner), time_text(move.time), shown(move.from)});
  }
  if (invocation.wants_json()) return print_json(invocation.out, {{key, list}});
  moves.empty() ? context.reporter.note("there are no tags yet")
                : print_table(invocation.out, rows, "BEFORE");
}

void print_tags(const Invocation& invocation) {
  const TagListing listing = list_tags(invocation.context);
  print_moves(invocation, "tags", listing.tags, listing.gone);
}

void print_move(const Invocation& invocation, const TagMove& move) {
  Context& context = invocation.context;
  const bool has_changed = move.item != move.from || move.id != move.from_id;
  Json json = to_json(move);
  json["changed"] = has_changed;
  json["dry_run"] = context.dry_run;
  print_result(invocation, json, describe(context, move));
}

void run_tag(const Invocation& invocation) {
  Context& context = invocation.context;
  const Arguments& arguments = invocation.arguments;
  const std::optional<std::string> first = arguments.value("LOCATION");
  const std::optional<std::string> second = arguments.value("TAG");
  const bool deletes = arguments.has("--delete");
  const bool rolls_back = arguments.has("--rollback");
  if ((deletes || rolls_back) && (!first || second || deletes == rolls_back)) {
    throw Error(Failure::kUsage, "--delete and --rollback each take one tag, and nothing else",
                "write it like: stage tag --rollback chat@prod");
  }
  if (!first) return print_tags(invocation);
  if (second) return print_move(invocation, tag_item(context, *first, *second));
  check_tag(*first);
  if (deletes) return print_move(invocation, move_tag(context, *first, "", {}));
  if (rolls_back) return print_move(invocation, roll_back_tag(context, *first));
  const std::vector<TagMove> moves = moves_of_tag(context, *first);
  if (moves.empty()) {
    throw Error(Failure::kNotFound, "there is no tag " + *first,
                "to make it, run: stage tag LOCATION " + *first);
  }
  print_moves(invocation, "moves", moves);
}

}  // namespace

Command tag_command() {
  return {
      "tag",
      "Release a model under a name such as chat@prod",
      "A tag is a name that the whole group can pull, and that any member can move to another "
      "copy. Without arguments, this lists the tags. Given only a tag, it lists the tag's history.",
      "stage tag work:checkpoints/ft/checkpoint-500 chat@prod",
      with_reading_options(
          {{"LOCATION", Option::kValue, "", "A promoted or pulled copy on a shared tier, or a tag"},
           {"TAG", Option::kValue, "", "The tag to put on it, such as chat@prod"},
           {"--rollback", Option::kSwitch, "", "Move the given tag back to where it was before"},
           {"--delete", Option::kSwitch, "", "Remove the given tag. The copy stays"},
           dry_run_option()}),
      run_tag};
}

}  // namespace stage
