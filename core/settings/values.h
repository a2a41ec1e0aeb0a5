#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/codec/packing.h"

// The types of value that a key in keys.cc can have. Each function returns the value of `text`, and
// rewrites `text` as `stage config` shows it. It throws Failure::kUsage for a wrong value.

namespace stage {

bool read_switch(std::string& text);
unsigned read_jobs(std::string& text);
std::uint64_t read_file_limit(std::string& text);
std::uint64_t read_budget(std::string& text);
std::uint64_t read_rate(std::string& text);
Packing read_packing(std::string& text);

std::chrono::seconds read_duration(std::string& text);
// Refuses "40m", since on the scale of a purge that may well mean months.
std::chrono::seconds read_long_duration(std::string& text);
// A long duration, or zero.
std::chrono::seconds read_trash_term(std::string& text);
// A duration, which may also be written as Slurm does: "4:00:00" or "1-12:00:00".
std::chrono::seconds read_time_limit(std::string& text);

std::string read_site(std::string& text);
std::string read_project(std::string& text);
std::string read_engine(std::string& text);
std::string read_tier_name(std::string& text);
std::string read_group(std::string& text);
std::string read_slurm_name(std::string& text);
std::string read_command(std::string& text);
// These two leave the variables in the text, to be expanded once the project is known.
std::string read_path(std::string& text);
std::string read_location(std::string& text);
std::string read_ssh_host(std::string& text);
std::string read_rclone_remote(std::string& text);
std::string read_remote_path(std::string& text);

// Words in lower case, which commas or spaces separate.
std::vector<std::string> read_words(std::string& text);
std::vector<std::string> read_quota_sources(std::string& text);
std::vector<std::string> read_schedulers(std::string& text);
// "true", "false", or some tiers of a remote.
std::vector<std::string> read_lasting_tiers(std::string& text);

// Throws Failure::kUsage with the message "'TEXT' CAUSE", unless `condition` holds.
void require_value(bool condition, std::string_view text, std::string_view cause,
                   std::string_view remedy);

// Whether `name` can stand for a project in a path.
bool is_valid_project(std::string_view name);

}  // namespace stage
