#pragma once

#include <functional>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "io/base/error.h"

namespace stage::fuzz {

// A parser under test. It only parses: no input makes it reach a file, a program or a host.
struct Target {
  std::string name;
  // Takes any bytes. Returns whether the parser accepted them, and throws if it broke a promise.
  std::function<bool(const std::string& input)> run;
  std::vector<std::string> seeds;  // Each is accepted.
};

std::vector<Target> all_targets();
std::vector<Target> container_targets();
std::vector<Target> layout_targets();
std::vector<Target> packed_targets();
std::vector<Target> stored_targets();
std::vector<Target> tool_targets();
std::vector<Target> typed_targets();

inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("a broken promise: ") + promise);
}

// What `parse` gives, or nothing if it refuses as the product may: with an Error of this kind.
template <typename Parse>
auto unless_refused(Failure expected, const Parse& parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const Error& error) {
    // Whatever is read from storage may be of a later release.
    require(error.failure() == expected || error.failure() == Failure::kUsage,
            "a refusal has the exit code of its cause");
    require(*error.what() != '\0', "a refusal names its cause");
    return std::nullopt;
  }
}

// Whether `path` is relative, has no "..", and means the same to the kernel as to us.
bool stays_inside(std::string_view path);

// The parts of `text` between the marks, the empty ones too.
std::vector<std::string> parts_of(std::string_view text, std::string_view mark);

// `input` with a small change, often to a number at the edge of a type. May take a part of `other`.
std::string mutated(std::string input, const std::string& other, std::mt19937_64& random);

}  // namespace stage::fuzz
