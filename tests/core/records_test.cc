// What is remembered of jobs and of commands: lineage, job notes and the history.

#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <tuple>

#include "core/items/manifest.h"
#include "core/records/history.h"
#include "core/records/lineage.h"
#include "fuzz/phantom_site.h"
#include "support/sandbox.h"

namespace stage {
namespace {

// Any bytes that a name or a variable can have.
std::string any_text(std::mt19937& random) {
  std::string text = noise(random() % 20, random() + 1);
  std::ranges::replace(text, '\0', '%');
  return text;
}

auto fields_of(const Lineage& lineage) {
  std::vector<std::string> fields{lineage.source, lineage.user, lineage.job, lineage.commit,
                                  lineage.commit_folder};
  for (const JobInput& input : lineage.inputs)
    fields.insert(fields.end(), {input.path, input.source, input.name, input.id.hex()});
  return fields;
}

std::optional<Lineage> through_a_manifest(const std::optional<Lineage>& lineage) {
  fuzz::PhantomSite site;
  const File file = site.file();
  write_manifest(file, {.provenance = {.source = "/a"}, .lineage = lineage}, {}, {});
  return ManifestReader(file).header().lineage;
}

TEST(Lineage, WithAnyBytesIsReadFromAManifestAsItWasWritten) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 100; ++round) {
    Lineage lineage{any_text(random), any_text(random), any_text(random)};
    lineage.commit = any_text(random);
    if (!lineage.commit.empty()) lineage.commit_folder = any_text(random);
    for (int i = 0; i < round % 4; ++i) {
      lineage.inputs.push_back({any_text(random), any_text(random), any_text(random),
                                i == 0 ? Digest() : hash(any_text(random))});
    }
    ASSERT_EQ(fields_of(through_a_manifest(lineage).value()), fields_of(lineage));
  }
}

TEST(Lineage, KeepsOnlyTheFirstOfTooManyInputs) {
  Lineage lineage;
  for (int i = 0; i < 300; ++i) lineage.inputs.push_back({.path = std::to_string(i)});
  const std::vector<JobInput> read = through_a_manifest(lineage).value().inputs;
  ASSERT_EQ(read.size(), 256U);
  EXPECT_EQ(read.back().path, "255");
}

TEST(Lineage, IsTheProvenanceWhereAManifestHasNone) {
  EXPECT_FALSE(through_a_manifest(std::nullopt));
  ManifestHeader header{.provenance = {.source = "/a", .user = "ann", .job = "pbs:1"}};
  EXPECT_EQ(fields_of(lineage_or_provenance(header)), fields_of({"/a", "ann", "pbs:1"}));
  header.provenance.alias = "hf:org/a";
  EXPECT_EQ(lineage_or_provenance(header).source, "hf:org/a");
}

TEST(JobNotes, WithAnyBytesReachTheManifestOfWhatThatJobPromotes) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  Sandbox site;
  for (int round = 0; round < 5; ++round) {
    const std::string job = std::to_string(round) + any_text(random);
    site.adjust_caller = [&](Caller& caller) { caller.environment["PBS_JOBID"] = job; };
    std::string name = "base" + job;
    std::ranges::replace(name, '/', '_');
    std::ranges::replace(name, '$', '_');
    const std::string base = site / "work/" + name;
    const std::string result = "result" + std::to_string(round);
    put_file(base + "/a.dat", job);
    put_file(site / "scratch/" + result + "/b.dat", job);
    const CommandResult pulled = site.run({"pull", base, "--as", "base" + std::to_string(round)});
    ASSERT_EQ(pulled.exit_code, 0) << pulled.err;
    ASSERT_EQ(site.run({"promote", "scratch:" + result}).exit_code, 0);

    const std::string manifest =
        get_file(site / "work/checkpoints/scratch/" + result + "/.stage/manifest.jsonl");
    const Lineage lineage =
        Lineage::decode(StoredJson(manifest.substr(0, manifest.find('\n')), "")).value();
    EXPECT_EQ(lineage.job, "pbs:" + job);
    ASSERT_EQ(lineage.inputs.size(), 1U);
    EXPECT_EQ(lineage.inputs[0].path + "\n", pulled.out);
    EXPECT_EQ(lineage.inputs[0].source, base);
  }
}

auto fields_of(const Step& step, const std::string& failure) {
  return std::tuple(step.verb, step.path, step.bytes, step.reason, step.to, step.source, step.copy,
                    failure);
}

TEST(HistoryLog, WithAnyBytesIsReadAsItWasWrittenUpToWhereItIsCut) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  fuzz::PhantomSite site;
  History history(site.context);
  std::vector<decltype(fields_of(Step(), ""))> written;
  for (int i = 0; i < 20; ++i) {
    const Step step{.verb = "evict",
                    .path = any_text(random),
                    .bytes = std::uint64_t{random()} << 32,
                    .reason = any_text(random),
                    .to = any_text(random),
                    .source = any_text(random),
                    .copy = any_text(random)};
    const std::string failure = any_text(random);
    history.record(step, failure);
    written.push_back(fields_of(step, failure));
  }
  std::string& log = site.engine.bytes;
  while (!log.empty()) {
    written.resize(static_cast<std::size_t>(std::ranges::count(log, '\n')));
    decltype(written) read;
    for (const Event& event : read_history(site.context))
      read.push_back(fields_of(event.step, event.failure));
    ASSERT_EQ(read, written) << log;
    log.resize(log.size() - std::min<std::size_t>(log.size(), 1 + random() % 400));
    if (log.ends_with('}')) log.pop_back();
  }
}

}  // namespace
}  // namespace stage
