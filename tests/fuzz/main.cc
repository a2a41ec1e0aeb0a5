// The program that scripts/fuzz runs. libFuzzer passes over flags that start with two dashes.
//
//   stage_fuzz                                      lists the targets
//   stage_fuzz --target=NAME [--seeds=FOLDER] ...   writes its seeds there, then is libFuzzer

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <span>

#include "fuzz/target.h"
#include "support/scratch.h"

namespace {

stage::fuzz::Target& chosen() {
  static stage::fuzz::Target target;
  return target;
}

std::string value_of(std::span<char*> words, std::string_view flag) {
  for (const std::string_view word : words) {
    if (word.starts_with(flag)) return std::string(word.substr(flag.size()));
  }
  return {};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's own.
extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t room);

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const std::span<char*> words(*arguments, *count);
  const std::string name = value_of(words, "--target=");
  const std::vector<stage::fuzz::Target> all = stage::fuzz::all_targets();
  const auto found = std::ranges::find(all, name, &stage::fuzz::Target::name);
  if (found == all.end()) {
    if (!name.empty()) std::cerr << "there is no target " << name << ", only:\n";
    for (const auto& target : all) std::cout << target.name << '\n';
    std::cout.flush();
    std::_Exit(name.empty() ? 0 : 2);
  }
  chosen() = *found;
  const std::string folder = value_of(words, "--seeds=");
  for (std::size_t i = 0; !folder.empty() && i < found->seeds.size(); ++i)
    stage::put_file(folder + "/seed-" + std::to_string(i), found->seeds[i]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  chosen().run(std::string(data, size));
  return 0;
}

// libFuzzer's own changes seldom make a long decimal number, or a value of another type.
extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t room,
                                               unsigned seed) {
  if (seed % 3 != 0) return LLVMFuzzerMutate(data, size, room);
  std::mt19937_64 random(seed);
  const std::string& other = chosen().seeds[random() % chosen().seeds.size()];
  // Most of a corpus is refused early, so the seeds get more than their share.
  std::string input = random() % 3 == 0 ? other : std::string(data, size);
  return stage::fuzz::mutated(std::move(input), other, random).copy(data, room);
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
