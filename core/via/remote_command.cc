#include "core/via/remote_command.h"

#include "core/base/escape.h"
#include "core/base/stored_json.h"
#include "core/settings/expansion.h"
#include "io/engine/engine.h"
#include "io/process/process.h"
#include "io/process/signals.h"

namespace stage {
namespace {

constexpr const char* kRemoteCommandFormat = "errand";
constexpr std::size_t kRemoteCommandMaxBytes = std::size_t{8} << 20;

bool is_personal(const std::string& variable) {
  return variable == "HOME" || variable == "USER" || variable.starts_with("XDG_");
}

// An output that ssh passes on to a terminal on the sender's node.
class RemoteTerminal final : public Output {
 public:
  RemoteTerminal(Output& output, std::size_t columns) : output_(output), columns_(columns) {}

  void write(std::string_view text) override { output_.write(text); }
  std::optional<std::size_t> terminal_columns() const override { return columns_; }

 private:
  Output& output_;
  const std::size_t columns_;
};

}  // namespace

RemoteCommand RemoteCommand::of(const Caller& caller, std::span<const std::string> words) {
  return {{words.begin(), words.end()}, caller.working_folder, caller.umask};
}

std::string RemoteCommand::encode() const {
  nlohmann::ordered_json json = new_stored_json(kRemoteCommandFormat);
  for (const std::string& word : words) json["words"].push_back(escape_name(word));
  json["folder"] = escape_name(working_folder);
  json["umask"] = umask;
  json["variables"] = nlohmann::ordered_json::object();
  for (const auto& [name, value] : variables) json["variables"][name] = escape_name(value);
  if (terminal_columns) json["columns"] = *terminal_columns;
  return json.dump();
}

RemoteCommand RemoteCommand::decode(std::string_view text) {
  const StoredJson json(text, "the command that --via sent");
  json.expect_format(kRemoteCommandFormat);
  RemoteCommand command{json.texts("words"), json.text("folder"),
                        static_cast<std::uint32_t>(json.number("umask") & 0777)};
  const StoredJson variables = json.object("variables");
  for (const std::string& name : variables.keys()) {
    command.variables[name] = variables.text(name.c_str());
  }
  if (json.has("columns")) command.terminal_columns = json.number("columns");
  return command;
}

RemoteCommand RemoteCommand::receive(std::span<const std::string> arguments, Output& out) {
  if (!arguments.empty()) return decode(arguments[0]);
  out.write(kStartMark);
  return decode(receive_signals_on_input(kRemoteCommandMaxBytes));
}

std::unique_ptr<Output> RemoteCommand::senders_terminal(Output& err) const {
  return terminal_columns ? std::make_unique<RemoteTerminal>(err, *terminal_columns) : nullptr;
}

void RemoteCommand::apply_to(Caller& caller) const {
  const std::unique_ptr<Engine> engine = open_thread_engine();
  Scheduler scheduler(*engine);
  const auto status_of = [&](const std::string& path) -> std::optional<FileStatus> {
    try {
      return Folder::anywhere(scheduler).status_of(path, Links::kFollow);
    } catch (const Error&) {
      return std::nullopt;
    }
  };
  const std::optional<std::string> home = find_variable(variables, "HOME");
  const std::optional<FileStatus> home_here = home ? status_of(*home) : std::nullopt;
  const bool is_at_home = home_here && home_here->owner == caller.user.id;
  for (const auto& [name, value] : variables) {
    if (is_at_home || (!is_personal(name) && (!value.starts_with('/') || status_of(value)))) {
      caller.environment[name] = value;
    }
  }
  caller.umask = umask;
  caller.working_folder = change_working_folder(working_folder) ? working_folder : "";
}

}  // namespace stage
