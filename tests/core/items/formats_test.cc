// The stored formats of docs/internals/formats.md, as commands meet them.

#include <gmock/gmock.h>

#include "core/transfer/journal.h"
#include "support/sandbox.h"
#include "support/spied_folder.h"

namespace stage {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Items outlive releases: these samples of version 1 must never change, and must always be read.
// Their hashes were worked out from docs/internals/formats.md with xxh128sum, not by stage.
const std::string kId = "6050e30601a8ed08ce99647d043914e3";

const std::string kManifest =
    R"({"format":"stage-manifest","version":1,"id":"6050e30601a8ed08ce99647d043914e3","piece_bytes":4194304,"files":4,"bytes":4194315,"kind":"pull","time_ns":1798179573134608640,"source":"/work/models/m","user":"ann","host":"login01"}
{"path":"100%25 %FF%0A.dat","type":"file","size":3,"source_time_ns":1798179572900586078,"stored":"plain","pieces":["4e053b70c5bc2c3a3374938aa86b6dac"]}
{"path":"empty.dat","type":"file","size":0,"source_time_ns":1798179572900586078,"stored":"plain","pieces":[]}
{"path":"large.dat","type":"file","size":4194307,"source_time_ns":1798179572900586078,"stored":"plain","pieces":["0e19c98ae2b7c2f61eb286fa4144ec50","ae24d05b488605644e335b436289a80d"]}
{"path":"run.sh","type":"file","size":5,"executable":true,"source_time_ns":1798179572900586078,"stored":"plain","pieces":["43a3f3323e6bc46a08d2819fe00e2026"]}
{"path":"sub","type":"folder"}
{"path":"sub/link","type":"link","target":"../large.dat"}
)";

const std::string kRecordName = "d6e5345be2eaf78d-e2bbaf7969c1940e.json";
const std::string kRecord =
    R"({"format":"stage-item","version":1,"path":"pretrained_models/m","id":"6050e30601a8ed08ce99647d043914e3","kind":"pull","owner":1000}
)";

const std::string kJournal = R"(stage-journal 1
0 a96faf705af16834e6c632b61e964e1f c0a125d38775def2
7 4b2212e31ac97fd4575a0b1c44d8843f 6a1e7b2634551d2d
)";

Sample payload() {
  return {{"100% \xff\n.dat", "odd"}, {"empty.dat", ""}, {"large.dat", std::string(4194307, 'w')},
          {"run.sh", "true\n"},       {"sub", kAFolder}, {"sub/link", link_to("../large.dat")}};
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

class Formats : public ::testing::Test {
 protected:
  Formats() {
    put_tree(item, payload());
    put_file(manifest, kManifest);
  }

  CommandResult verify_with(const std::string& text) {
    put_file(manifest, text);
    return site.run({"verify", item});
  }

  void expect_refusal(const std::string& text, int exit_code, const std::string& cause) {
    const CommandResult result = verify_with(text);
    EXPECT_EQ(result.exit_code, exit_code) << text;
    EXPECT_THAT(result.err, AllOf(HasSubstr(manifest), HasSubstr(cause))) << text;
  }

  Sandbox site;
  const std::string item = site / "fast/pretrained_models/m";
  const std::string manifest = item + "/.stage/manifest.jsonl";
};

TEST_F(Formats, AnItemOfVersionOneVerifiesAndShowsDamage) {
  const CommandResult whole = site.run({"verify", item});
  EXPECT_EQ(whole.exit_code, 0) << whole.err;
  EXPECT_THAT(whole.out, HasSubstr("ok, 4 files"));

  put_file(item + "/large.dat", std::string(4194306, 'w') + "x");
  const CommandResult damaged = site.run({"verify", item});
  EXPECT_EQ(damaged.exit_code, 4);
  EXPECT_EQ(damaged.out, "changed  large.dat\n");
}

TEST_F(Formats, TheSameContentStillGetsTheSameIdAndIsNotCopiedAgain) {
  put_tree(site / "work/m", payload());
  EXPECT_EQ(site.run({"pull", "work:m"}).out, item + "\n");
  EXPECT_EQ(site.run({"copy", "work:m", "home:m"}).exit_code, 0);
  EXPECT_THAT(get_file(site / "home/m/.stage/manifest.jsonl"),
              AllOf(HasSubstr(R"({"format":"stage-manifest","version":1,"id":")" + kId),
                    HasSubstr(R"({"path":"100%25 %FF%0A.dat","type":"file","size":3,)")));
}

TEST_F(Formats, ARecordOfVersionOneKeepsItsPathForItsContent) {
  erase_tree(item);
  put_file(site / "fast/.stage/items/" + kRecordName, kRecord);
  put_tree(site / "home/m", {{"other.dat", "other"}});
  EXPECT_THAT(site.run({"pull", "home:m"}).out, ::testing::StartsWith(item + "@"));
  put_tree(site / "work/m", payload());
  EXPECT_EQ(site.run({"pull", "work:m"}).out, item + "\n");
}

TEST_F(Formats, UnknownFieldsAndUnreadableStampsAreIgnored) {
  const std::string later = R"("later":{"a":[1]},)";
  for (const std::string& stamps : {std::string("stage-stamps 2\nx\n"), noise(5000)}) {
    put_file(item + "/.stage/stamps", stamps);
    const CommandResult result = verify_with(replaced(
        replaced(kManifest, R"("kind")", later + R"("kind")"), R"("size")", later + R"("size")"));
    EXPECT_EQ(result.exit_code, 0) << result.err;
  }
}

TEST_F(Formats, WhatOnlyALaterReleaseCanReadIsRefusedAsSuch) {
  expect_refusal(replaced(kManifest, R"("version":1)", R"("version":2)"), 2, "format version 2");
  expect_refusal(replaced(kManifest, "4194304", "8388608"), 2, "later release");
  expect_refusal(replaced(kManifest, "plain", "folded"), 2, "later release");
}

TEST_F(Formats, AManifestThatIsCutAnywhereIsDamaged) {
  for (std::size_t size = 0; size < kManifest.size() && !HasFailure(); ++size) {
    expect_refusal(kManifest.substr(0, size), 4, "is damaged");
  }
}

TEST_F(Formats, NamesThatLeadOutOfTheItemAreRefused) {
  for (const std::string path : {"..", "../x", "/x", "sub/../../x", "./x", "x/", "", "%2E%2E/x",
                                 "sub/link/x", "absent/x", ".stage", ".stage/stamps"}) {
    expect_refusal(kManifest + R"({"type":"folder","path":")" + path + "\"}\n", 4,
                   "is not inside the copy");
  }
  for (const std::string path : {"..", "/x"}) {
    expect_refusal(replaced(kManifest, R"("kind")", R"("load_path":")" + path + R"(","kind")"), 4,
                   "leads out");
  }
}

TEST_F(Formats, EachMalformedFieldIsNamed) {
  const std::vector<std::array<std::string, 3>> cases{
      {"stage-manifest", "stage-item", "another format"},
      {R"("kind":"pull")", R"("kind":"push")", "unknown kind 'push'"},
      {R"("type":"folder")", R"("type":"fifo")", "unknown type 'fifo'"},
      {R"("size":3)", R"("size":-3)", "'size'"},
      {R"("size":3)", R"("size":"3")", "'size'"},
      {R"("size":3)", R"("size":18446744073709551615)", "do not fit the file's size"},
      {R"("size":3)", R"("size":2)", "does not match its header"},
      {R"("files":4)", R"("files":5)", "does not match its header"},
      {"4e053b", "4e053c", "does not match its header"},
      {"../large.dat", "../run.sh", "does not match its header"},
      {"4e053b", "4e053", "hash is malformed"},
      {"%FF", "%F_", "wrongly escaped"},
      {"empty.dat", "large.dat", "out of order"},
      {R"({"path":"sub",)", std::string(100'000, '['), "more than 64 levels deep"},
  };
  for (const auto& [from, to, cause] : cases)
    expect_refusal(replaced(kManifest, from, to), 4, cause);
}

TEST_F(Formats, NamesAndLinkTargetsWithAnyByteRoundTrip) {
  Sample sample;
  std::vector<std::string> names{
      "%41", "é", "\xc3", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", std::string(250, '\xff')};
  for (int byte = 1; byte < 256; ++byte) {
    if (byte != '/') names.emplace_back(1, static_cast<char>(byte));
  }
  for (const std::string& name : names) {
    sample[name + ".dat"] = name;
    sample[name + ".lnk"] = link_to(name + ".dat");
  }
  put_tree(site / "work/odd", sample);
  const CommandResult copied = site.run({"copy", "work:odd", "home:odd"});
  ASSERT_EQ(copied.exit_code, 0) << copied.err;
  EXPECT_EQ(get_tree(site / "home/odd"), sample);
  EXPECT_EQ(site.run({"verify", "home:odd"}).exit_code, 0);
}

TEST(JournalFormat, VersionOneIsReadAndWrittenAndABadLineLosesOnlyItself) {
  const SpiedFolder draft;
  const SyncedPiece first{0, hash("a")};
  const SyncedPiece second{7, hash("b")};
  Journal(draft.root).append(std::array{first, second});
  EXPECT_EQ(get_file(draft.scratch / "journal"), kJournal);

  const auto read = [&](const std::string& text) {
    put_file(draft.scratch / "journal", text);
    return Journal::read(draft.root);
  };
  EXPECT_THAT(read(kJournal), ElementsAre(first, second));
  EXPECT_THAT(read(kJournal + std::string(100'000, '\0')), ElementsAre(first, second));
  EXPECT_THAT(read(kJournal.substr(0, kJournal.size() - 1)), ElementsAre(first));
  EXPECT_THAT(read(replaced(kJournal, "\n0 ", "\n\nx\n1 ")), ElementsAre(second));
  EXPECT_THAT(read(replaced(kJournal, "journal 1", "journal 2")), IsEmpty());
}

}  // namespace
}  // namespace stage
