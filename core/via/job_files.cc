#include "core/via/job_files.h"

#include <charconv>
#include <chrono>
#include <span>

#include "core/records/plan.h"
#include "core/records/record_file.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr const char* kOut = ".out";
constexpr const char* kErr = ".log";
constexpr const char* kCode = ".code";
constexpr std::chrono::days kKeptFor{30};
constexpr std::size_t kBlockBytes = 64 << 10;

// Each look opens the file anew, which is when NFS asks its server.
std::string read_block(const Folder& folder, const std::string& name, std::uint64_t offset) {
  const std::optional<File> file = folder.find_file(name);
  std::string block(kBlockBytes, '\0');
  block.resize(file ? file->read(offset, std::as_writable_bytes(std::span(block))) : 0);
  return block;
}

}  // namespace

JobFiles::JobFiles(Context& context, const std::string& command, Which which)
    : context_(context),
      folder_(UserState(context, "submitted").make()),
      stem_(date_of(context.caller.now()) + "-" + command + "-" + unique_suffix()) {
  context.keep_books("clear the logs of old jobs", [&] { clear_old(); });
  folder_.create_file(stem_ + kErr, 0600).close();
  if (which == kLogOnly) return;
  for (const char* suffix : {kOut, kCode}) folder_.create_file(stem_ + suffix, 0600).close();
}

std::string JobFiles::out_path() const { return join(folder_.path(), stem_ + kOut); }
std::string JobFiles::err_path() const { return join(folder_.path(), stem_ + kErr); }
std::string JobFiles::code_path() const { return join(folder_.path(), stem_ + kCode); }

std::optional<int> JobFiles::exit_code() const {
  const std::string text = read_block(folder_, stem_ + kCode, 0);
  int code = 0;
  const bool is_whole =
      text.ends_with('\n') && std::from_chars(text.data(), &text.back(), code).ec == std::errc();
  return is_whole ? std::optional(code) : std::nullopt;
}

void JobFiles::pass_on(Output& out, Output& err) {
  go_on_after([&] { pass_on(kErr, err_offset_, err); }, [](const Error&) {});
  pass_on(kOut, out_offset_, out);
}

void JobFiles::remove() const {
  context_.keep_books("remove the files of the job", [&] {
    for (const char* suffix : {kOut, kErr, kCode}) folder_.remove_file(stem_ + suffix);
  });
}

void JobFiles::clear_old() const {
  const Time limit = context_.caller.now() - kKeptFor;
  for (const std::string& name : folder_.names()) {
    if (name >= date_of(limit)) continue;
    const std::optional<FileStatus> status = folder_.status_of(name);
    if (status && time_from_ns(status->stamp.mtime_ns) < limit) folder_.remove_file(name);
  }
}

void JobFiles::pass_on(const char* suffix, std::uint64_t& offset, Output& to) const {
  for (std::size_t size = kBlockBytes; size == kBlockBytes; offset += size) {
    const std::string block = read_block(folder_, stem_ + suffix, offset);
    to.write(block);
    size = block.size();
  }
}

}  // namespace stage
