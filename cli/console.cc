#include "cli/console.h"

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <array>
#include <functional>
#include <utility>

#include "cli/colour.h"
#include "core/base/escape.h"

namespace stage {
namespace {

constexpr std::chrono::milliseconds kBarInterval{100};
constexpr std::chrono::seconds kFirstLineAfter{5};
constexpr std::chrono::seconds kLineInterval{30};
constexpr std::size_t kMaxWarningsRemembered = 100'000;
constexpr std::array kLabelStyles{std::pair{"error:", Style::kBad},
                                  std::pair{"warning:", Style::kDoubtful},
                                  std::pair{"next:", Style::kAdvice}};

// Lets spdlog write to an Output.
class OutputSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit OutputSink(Output& output) : output_(output) {}

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    std::string text = fmt::to_string(line);
    for (const auto& [label, style] : kLabelStyles) {
      if (text.starts_with(std::string("stage: ") + label) && output_.takes_colour())
        text.replace(text.find(label), std::string_view(label).size(), styled(label, style));
    }
    output_.write(text);
  }
  void flush_() override {}

 private:
  Output& output_;
};

// Wraps the log file, and calls `tell` for the first write that fails. Later writes are still
// tried, since the disk may have room again.
class LogFile final : public Output {
 public:
  LogFile(std::unique_ptr<Output> file, std::function<void(const Error&)> tell)
      : file_(std::move(file)), tell_(std::move(tell)) {}

  void write(std::string_view text) override {
    try {
      file_->write(text);
    } catch (const Error& error) {
      if (tell_) std::exchange(tell_, nullptr)(error);
    }
  }

 private:
  const std::unique_ptr<Output> file_;
  std::function<void(const Error&)> tell_;
};

spdlog::sink_ptr make_sink(Output& output, const std::string& pattern) {
  auto sink = std::make_shared<OutputSink>(output);
  sink->set_pattern(pattern);
  return sink;
}

}  // namespace

Console::Console(Output& err)
    : err_(err), logger_(std::make_unique<spdlog::logger>("stage", make_sink(err, "stage: %v"))) {
  logger_->set_level(spdlog::level::debug);
  logger_->set_error_handler([](const std::string&) {});
  set_verbosity(Verbosity::kNormal);
}

Console::~Console() = default;

void Console::set_verbosity(Verbosity verbosity) {
  verbosity_ = verbosity;
  const auto usual = verbosity == Verbosity::kQuiet ? spdlog::level::warn : spdlog::level::info;
  logger_->sinks().front()->set_level(verbosity == Verbosity::kVerbose ? spdlog::level::debug
                                                                       : usual);
}

void Console::also_log_to(std::unique_ptr<Output> file) {
  logger_->sinks().resize(1);
  log_file_ = std::make_unique<LogFile>(std::move(file), [this](const Error& error) {
    clear_bar();
    draw("stage: warning: going on without the log: " + printable(error.what()) + "\n");
  });
  logger_->sinks().push_back(make_sink(*log_file_, "%Y-%m-%dT%H:%M:%S.%e%z [%P] %v"));
}

void Console::fail(const Error& error) {
  clear_bar();
  logger_->error("error: {}", printable(error.outcome()));
  if (!error.cause().empty()) logger_->error("cause: {}", printable(error.cause()));
  if (!error.remedy().empty()) logger_->error("next: {}", printable(error.remedy()));
  if (!error.detail().empty()) detail("detail: " + error.detail());
}

void Console::detail(const std::string& message) {
  if (verbosity_ == Verbosity::kVerbose) clear_bar();
  logger_->debug("{}", printable(message));
}

void Console::note(const std::string& message) {
  clear_bar();
  logger_->info("{}", printable(message));
}

void Console::warn(const std::string& message) {
  if (warned_.size() == kMaxWarningsRemembered) warned_.clear();
  if (!warned_.insert(std::hash<std::string>()(message)).second) return;
  clear_bar();
  logger_->warn("warning: {}", printable(message));
}

void Console::begin_progress(std::string_view verb, std::uint64_t total_bytes) {
  if (!shows_progress_) return;
  meter_.emplace(verb, total_bytes, Scheduler::now());
  columns_ = err_.terminal_columns();
  next_report_ = Scheduler::now() + (columns_ ? Duration(kBarInterval) : kFirstLineAfter);
}

void Console::add_progress(std::uint64_t bytes) {
  if (!meter_) return;
  meter_->add(bytes);
  const Instant now = Scheduler::now();
  if (now < next_report_) return;
  next_report_ = now + (columns_ ? Duration(kBarInterval) : kLineInterval);
  if (!columns_) {
    note(meter_->line(now));
  } else if (verbosity_ != Verbosity::kQuiet) {
    draw("\r" + meter_->bar(now, err_.terminal_columns().value_or(*columns_)) + "\x1b[K");
    bar_is_showing_ = true;
  }
}

void Console::end_progress() {
  clear_bar();
  meter_.reset();
}

void Console::draw(std::string_view text) {
  try {
    err_.write(text);
  } catch (const Error&) {
    return;  // The terminal has gone; the copy goes on.
  }
}

void Console::clear_bar() {
  if (std::exchange(bar_is_showing_, false)) draw("\r\x1b[K");
}

}  // namespace stage
