#include "core/settings/settings.h"

#include <gmock/gmock.h>

#include <cerrno>
#include <utility>

#include "core/base/encoding.h"
#include "core/base/text.h"
#include "core/settings/keys.h"
#include "core/settings/profile.h"
#include "io/base/error.h"

namespace stage {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

using Cases = std::initializer_list<std::pair<std::string, std::string>>;

constexpr std::uint64_t kGiB = 1 << 30;
constexpr const char* kSystem = "/etc/stage/config.yaml";
constexpr const char* kProject = "/work/stage.yaml";
constexpr const char* kUser = "/home/ann/.config/stage/config.yaml";

constexpr const char* kExample = R"(site: leonardo   # or lumi, polaris, odin
tiers:
  fast:    {path: $FAST, budget: 800GiB, max_files: 500000, group: proj_x, lease: 24h}
  scratch: {path: $SCRATCH, purge_after: 40d, rescue_before: 7d, rescue_to: [work, fast]}
  archive:
    path: $HOME/archive
    budget: 1500GB
names:
  model: work:models/Llama-3.3-70B-Instruct
  ckpt:  scratch:runs/ft
remotes:
  mover: {ssh: ann@mover.example.org, shell: false}
  lumio: {rclone: "lumi-o:my-bucket"}
)";

// The message and the remedy of the usage error that `action` must throw.
std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.failure(), Failure::kUsage);
    return std::string(error.what()) + "; " + error.remedy();
  }
  ADD_FAILURE() << "nothing was refused";
  return {};
}

std::string to_utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit & 0xff);
    bytes += static_cast<char>(big_endian ? unit & 0xff : unit >> 8);
  }
  return bytes;
}

class SettingsTest : public ::testing::Test {
 protected:
  SettingsTest() {
    sources_.environment = {
        {"HOME", "/home/ann"}, {"WORK", "/work"}, {"SCRATCH", "/scratch"}, {"FAST", "/fast"}};
    sources_.read_file = [this](const std::string& path) -> std::optional<std::string> {
      if (path == unreadable_) throw Error::from_errno(EACCES, "open", path);
      return files_.contains(path) ? std::optional(files_[path]) : std::nullopt;
    };
  }

  Settings load() { return load_settings(sources_); }
  Settings load(const std::string& user_file) {
    files_[kUser] = user_file;
    return load();
  }

  // Every setting in force, without its origin.
  static std::string values(const Settings& settings) {
    std::string text;
    for (const SettingInForce& one : settings.in_force) text += one.key + "=" + one.value + "\n";
    return text;
  }

  std::string shown(std::string_view key) {
    for (const SettingInForce& one : load().in_force) {
      if (one.key == key) return one.value + " from " + one.origin;
    }
    return "not shown";
  }

  // Each case is a user's file, and a part of the message.
  void expect_refusals(Cases cases) {
    for (const auto& one : cases) {
      SCOPED_TRACE(one.first.substr(0, 100));
      EXPECT_THAT(refusal([&] { load(one.first); }),
                  AllOf(StartsWith(kUser), HasSubstr(one.second)));
    }
  }

  Environment& environment() { return sources_.environment; }

  SettingsSources sources_;
  std::map<std::string, std::string> files_;
  std::string unreadable_;
};

TEST_F(SettingsTest, TiersComeFromTheEnvironment) {
  const Settings settings = load();
  std::vector<std::string> tiers;
  for (const Tier& tier : settings.tiers) {
    tiers.push_back(tier.name + " " + tier.path + (tier.shared ? " shared" : ""));
  }
  EXPECT_THAT(tiers, ElementsAre("home /home/ann", "work /work shared", "scratch /scratch",
                                 "fast /fast shared", "local /tmp", "ram /dev/shm/stage-0"));
  EXPECT_EQ(settings.tier("scratch").purge_after, 40 * 24h);
  EXPECT_EQ(settings.tier("scratch").rescue_before, 7 * 24h);
  EXPECT_THAT(settings.tier("scratch").rescue_to, ElementsAre("work", "fast"));
  EXPECT_EQ(settings.tier("FAST").budget_bytes, std::nullopt);
  EXPECT_EQ(settings.jobs, std::nullopt);
  EXPECT_EQ(settings.stall_after, 60s);
  EXPECT_THAT(refusal([&] { settings.tier("fsat"); }), HasSubstr("did you mean 'fast'"));
}

TEST_F(SettingsTest, FallsBackOnOtherVariables) {
  environment()["CINECA_SCRATCH"] = "/cineca//ann/";
  environment()["TMPDIR"] = "/nvme";
  EXPECT_EQ(shown("tiers.scratch.path"), "/scratch from $SCRATCH");
  environment()["SCRATCH"] = "";
  EXPECT_EQ(shown("tiers.scratch.path"), "/cineca/ann from $CINECA_SCRATCH");
  EXPECT_EQ(shown("tiers.local.path"), "/nvme from $TMPDIR");
}

TEST_F(SettingsTest, AnUnusableVariableFailsOnlyWhenItsTierIsNeeded) {
  for (const auto& [value, cause] : Cases{{"", "$FAST is empty"},
                                          {"fast", "$FAST does not give an absolute path"},
                                          {"/fast\r", "$FAST holds a control character"}}) {
    environment()["FAST"] = value;
    const Settings settings = load("tiers: {mine: {path: /data/$X/y}}");
    EXPECT_EQ(settings.find_tier("fast"), nullptr);
    EXPECT_EQ(settings.absent_tiers, (Environment{{"fast", "FAST"}, {"mine", "X"}}));
    EXPECT_THAT(refusal([&] { settings.tier("fast"); }), HasSubstr(cause));
    EXPECT_THAT(refusal([&] { settings.tier("mine"); }), HasSubstr("$X is not set"));
  }
}

TEST_F(SettingsTest, LoadsWithNoEnvironment) {
  environment().clear();
  ASSERT_EQ(load().tiers.size(), 2U);
  EXPECT_EQ(shown("tiers.work.path"), "absent: $WORK is not set from $WORK");
}

TEST_F(SettingsTest, LoadsTheExample) {
  const Settings settings = load(kExample);
  const Tier& fast = settings.tier("fast");
  EXPECT_EQ(fast.budget_bytes, 800 * kGiB);
  EXPECT_EQ(fast.max_files, 500000U);
  EXPECT_EQ(fast.group, "proj_x");
  EXPECT_EQ(fast.lease, 24h);
  EXPECT_EQ(settings.tiers.back().path, "/home/ann/archive");
  EXPECT_EQ(settings.location_of("model"), "work:models/Llama-3.3-70B-Instruct");
  EXPECT_EQ(shown("remotes.lumio.rclone"), std::string("lumi-o:my-bucket from ") + kUser + ":13");
}

TEST_F(SettingsTest, LaterLayersWinKeyByKey) {
  files_[kSystem] = "tiers: {fast: {budget: 1G, lease: 1h}}\njobs: 2";
  EXPECT_EQ(shown("tiers.fast.budget"), "1 GiB from /etc/stage/config.yaml:1");
  files_[kProject] = "tiers: {fast: {budget: 2G}}";
  EXPECT_EQ(load().tier("fast").budget_bytes, 2 * kGiB);
  files_[kUser] = "tiers: {fast: {budget: 3G}}";
  EXPECT_EQ(load().tier("fast").budget_bytes, 3 * kGiB);
  files_["/a.yaml"] = "tiers: {fast: {budget: none}}\nengine: uring";
  environment()["STAGE_CONFIG"] = "/a.yaml";
  EXPECT_EQ(load().tier("fast").budget_bytes, std::nullopt);
  files_["/b.yaml"] = "tiers: {fast: {budget: 5G}}";
  sources_.config_flag = "/b.yaml";
  sources_.flags = {{"jobs", "8"}, {"bwlimit", "1G/s"}};

  const Settings settings = load();
  EXPECT_EQ(settings.tier("fast").budget_bytes, 5 * kGiB);
  EXPECT_EQ(settings.tier("fast").lease, 1h);
  EXPECT_EQ(settings.bwlimit_bytes_per_second, kGiB);
  EXPECT_EQ(shown("engine"), "auto from default");
  EXPECT_EQ(shown("jobs"), "8 from --jobs");
}

TEST_F(SettingsTest, OnlyAnAbsoluteXdgFolderCounts) {
  files_["/xdg/stage/config.yaml"] = "jobs: 3";
  environment()["XDG_CONFIG_HOME"] = "/xdg/";
  EXPECT_EQ(load("jobs: 4").jobs, 3U);
  environment()["XDG_CONFIG_HOME"] = "xdg";
  EXPECT_EQ(load().jobs, 4U);
}

TEST_F(SettingsTest, RefusesAMissingFileOrABadFlag) {
  environment()["STAGE_CONFIG"] = "/gone";
  EXPECT_THAT(refusal([&] { load(); }), StartsWith("$STAGE_CONFIG: there is no file '/gone'"));
  sources_.config_flag = "";
  EXPECT_THAT(refusal([&] { load(); }), StartsWith("--config: there is no file ''"));
  sources_.config_flag.reset();
  environment()["STAGE_CONFIG"] = "";
  sources_.flags = {{"jobs", "1025"}};
  EXPECT_THAT(refusal([&] { load(); }), StartsWith("--jobs: '1025' is out of range"));
  sources_.flags.clear();
  unreadable_ = kUser;
  EXPECT_THROW(load(), Error);
}

TEST_F(SettingsTest, AGroupImpliesSharing) {
  EXPECT_TRUE(load("tiers: {scratch: {group: 1234}}").tier("scratch").shared);
  files_[kSystem] = "tiers: {scratch: {shared: false}}";
  EXPECT_FALSE(load().tier("scratch").shared);
}

TEST_F(SettingsTest, ThePurgeCanBeSwitchedOff) {
  const Settings settings = load("tiers: {scratch: {purge_after: Never, rescue_to: []}}");
  EXPECT_EQ(settings.tier("scratch").purge_after, std::nullopt);
  EXPECT_THAT(settings.tier("scratch").rescue_to, IsEmpty());
}

TEST_F(SettingsTest, NamesAreExpandedAndFailOnlyWhenUsed) {
  const Settings settings =
      load("names: {A: ~/m/, b: 'WORK:M//x/', c: $X/m, d: ann@Host:/m, e: /a$$b, f: ~}");
  EXPECT_EQ(settings.location_of("a"), "/home/ann/m");
  EXPECT_EQ(settings.location_of("B"), "work:M/x");
  EXPECT_THAT(refusal([&] { settings.location_of("c"); }), HasSubstr("$X is not set"));
  EXPECT_EQ(settings.location_of("d"), "ann@Host:/m");
  EXPECT_EQ(settings.location_of("e"), "/a$b");
  EXPECT_EQ(settings.location_of("f"), "/home/ann");
  EXPECT_EQ(settings.location_of("g"), std::nullopt);
}

TEST_F(SettingsTest, OtherSpellingsGiveTheSameSettings) {
  const std::string clean = values(load(kExample));
  for (const auto& [from, to] : Cases{{"\n", "\r\n"},
                                      {"\n", "\r"},
                                      {"\n", " \t\n"},
                                      {"site", "\ufeff---\nsite"},
                                      {"site", "```yaml\nsite"},
                                      {"  ", "\t"},
                                      {"    path", "\tpath"},
                                      {"  ckpt", "\tckpt"},
                                      {": ", ":\t"},
                                      {": ", ":\u00a0"},
                                      {"site: leonardo", "SITE: Leonardo"},
                                      {"fast", "Fast"},
                                      {"max_files", "Max-Files"},
                                      {"false", "NO"},
                                      {"$FAST", "${FAST}/"},
                                      {"$HOME", "~"},
                                      {"runs/ft", "runs/ft/"},
                                      {"800GiB", "800g"},
                                      {"1500GB", "1.5 tb"},
                                      {"40d", "'40 days'"},
                                      {"[work, fast]", "'work,fast'"}}) {
    EXPECT_EQ(values(load(replace_all(kExample, from, to))), clean) << to;
  }
}

TEST_F(SettingsTest, ReadsUtf16) {
  for (const bool big_endian : {false, true}) {
    for (const std::u16string mark : {u"", u"\ufeff"}) {
      const std::string bytes = to_utf16(mark + u"names:\r\n  a: /città/模/🙂\r\n", big_endian);
      EXPECT_EQ(load(bytes).location_of("a"), "/città/模/🙂");
    }
  }
}

TEST_F(SettingsTest, Utf16MayHaveTabsAnyLineEndsAndVariablesInBraces) {
  for (const bool big_endian : {false, true}) {
    const std::string bytes = to_utf16(u"\ufefftiers:\r\tfast: {path: ${WORK}/上ऊ}\r", big_endian);
    EXPECT_EQ(load(bytes).tier("fast").path, "/work/上ऊ");
    EXPECT_EQ(load(to_utf16(u"\ufeff", big_endian)).tier("fast").path, "/fast");
  }
}

TEST_F(SettingsTest, RefusesBytesThatAreNoUnicode) {
  const std::u16string start = u"\ufeffnames:\n  a: /";
  expect_refusals({
      {"names:\n  a: /citt\xe0/x\n", ":2: not valid UTF-8 or UTF-16; save it as plain text"},
      {"jobs: 1\n\n# \xc3", ":3: not valid UTF-8"},
      {"# \xed\xa0\x80", ":1: not valid UTF-8"},
      {to_utf16(start + char16_t{0xd83d} + u"x", false), ":2: not valid UTF-8 or UTF-16"},
      {to_utf16(start + char16_t{0xde42}, true), ":2: not valid UTF-8 or UTF-16"},
      {std::string("jobs: 1\n\0\njobs: 2", 17), ":2: control character 0x00"},
  });
}

TEST(DecodeText, ReadsTextsThatAreShorterThanAByteOrderMark) {
  for (const char* text : {"", "5", "12", "1\n", "123", "é"})
    EXPECT_EQ(decode_text(text, "a"), text);
}

// Each default must be a value of its own key, and each key must fill a field of its section.
TEST(SettingKeys, ReadBackTheExactTextOfTheirDefaults) {
  Settings settings;
  Tier tier;
  Remote remote;
  LayoutDescription layout;
  const std::map<KeySection, KeyOwner> owners{{KeySection::kTop, &settings},
                                              {KeySection::kTiers, &tier},
                                              {KeySection::kRemotes, &remote},
                                              {KeySection::kLayouts, &layout}};
  for (const auto& [section, owner] : owners) {
    for (const SettingKey& key : keys_of(section)) {
      const std::string text = key.exact_text ? key.exact_text(owner) : "";
      EXPECT_FALSE(key.rules.shows_default && text.empty()) << key.name;
      if (text.empty()) continue;
      interpret({.section = section, .field = key.name, .text = text}).set(owner);
      EXPECT_EQ(key.exact_text(owner), text) << key.name;
    }
  }
}

TEST(SettingKeys, SomeHaveAFlag) {
  std::vector<std::string> flags;
  for (const SettingKey* key : flag_keys()) flags.push_back(key->flag_name());
  EXPECT_THAT(flags, ElementsAre("--engine", "--jobs", "--bwlimit"));
}

TEST_F(SettingsTest, EmptyFilesAndSectionsSetNothing) {
  const std::string defaults = values(load());
  for (const char* text : {"", "\n", "\ufeff", "# later", "---\n", "{}", "tiers:\nnames: ~\n"}) {
    EXPECT_EQ(values(load(text)), defaults) << text;
  }
}

TEST_F(SettingsTest, FollowsAliasesAndMergeKeys) {
  const Settings settings =
      load("tiers:\n  work: &all {group: x, budget: 1G}\n  fast: {budget: 2G, <<: *all}");
  EXPECT_EQ(settings.tier("fast").group, "x");
  EXPECT_EQ(settings.tier("fast").budget_bytes, 2 * kGiB);
}

TEST_F(SettingsTest, RefusesWhatIsAmbiguous) {
  expect_refusals({
      {"tiers:\n  fast:\n    budget: 1,500G", ":3: tiers.fast.budget: '1,500G' is not a size"},
      {"tiers: {fast: {budget: 1,500G}}", "'1,500G' is not a size: a comma"},
      {"tiers: {fast: {budget: 800}}", "has no unit"},
      {"tiers: {fast: {budget: 0G}}", "write none"},
      {"tiers: {scratch: {purge_after: 40m}}", "minutes or months"},
      {"stall_after: 40", "no unit"},
      {"jobs: 1\n\nJobs: 2", ":3: jobs is set twice, first on line 1"},
      {"tiers:\n  fast: {}\n  FAST: {}", ":3: tiers.fast is set twice"},
      {"jobs: 1\n---\njobs: 2", ":3: a second YAML document"},
      {"jobs:\nengine: auto", ":1: jobs: the value is missing"},
  });
}

TEST_F(SettingsTest, SuggestsTheNearestWord) {
  expect_refusals({
      {"\nteirs: {}", ":2: unknown key 'teirs'; did you mean 'tiers'?"},
      {"tiers:\n  fast:\n    bugdet: 1G", ":3: unknown key 'bugdet'; did you mean 'budget'?"},
      {"tiers: {scrach: {lease: 1h}}", "did you mean 'scratch'?"},
      {"tiers: {scratch: {rescue_to: [wrok]}}", "did you mean 'work'?"},
      {"names: {a: 'wrok:a'}", "did you mean 'work'?"},
      {"engine: io_uring", "did you mean 'uring'?"},
  });
}

TEST_F(SettingsTest, RefusesWrongValuesAndShapes) {
  expect_refusals({
      {"jobs: 0", "from 1 to 1024"},
      {"jobs: [1]", "single value"},
      {"jobs:8", "space after each colon"},
      {"tiers: [fast]", "not a list"},
      {"tiers: {fast: /fast}", "'fast' must hold"},
      {"tiers: {hf: {path: /a}}", "cannot name a tier"},
      {"tiers: {fast: {path: fast}}", "not an absolute path"},
      {"tiers: {fast: {path: ${A:-/b}}}", "plain variable"},
      {"tiers: {fast: {group: $G}}", "not a group"},
      {"tiers: {scratch: {rescue_to: scratch}}", "to itself"},
      {"names: {a: models/a}", "not an absolute path"},
      {"names: {a/b: /a}", "cannot be a name"},
      {"names: {a: \"/a\\e\"}", "control character"},
      {"names:\n  a: '/a\n  b: /b\n", "quote is not closed"},
      {"remotes: {a: {ssh: -oOption}}", "not a host"},
      {"remotes: {a: {ssh: b, rclone: 'c:d'}}", "either ssh or rclone"},
      {"remotes: {a: {shell: no, rclone: 'c:d'}}", "only an ssh remote"},
      {"remotes: {work: {ssh: b}}", "same name"},
      {"remotes: {a: {rclone: 'c:d', group: g}}", "only an ssh remote"},
      {"remotes: {a: {ssh: b, tiers: {fast: flash}}}", "not an absolute path"},
      {"remotes: {a: {ssh: b, tiers: {fast: $FAST}}}", "has a variable or ~"},
      {"remotes: {a: {ssh: b, tiers: {fast: {budget: 1T}}}}", "unknown key"},
      {"remotes: {a: {ssh: b, tiers: {fast: /f}, lasting: [work]}}", "has no tier"},
      {"site: lumi\n jobs: 1", ":2: not valid YAML"},
      {",", "not valid YAML"},
      {"\n\177ELF", ":2: control character 0x7f"},
  });
}

TEST_F(SettingsTest, BoundsSizeNestingAndAliases) {
  std::string doubling = "- &a x\n";
  for (int i = 0; i < 64; ++i) {
    doubling += i % 2 == 0 ? "- &b [*a, *a]\n" : "- &a [*b, *b]\n";
  }
  expect_refusals({
      {std::string(kSettingsFileMaxBytes + 1, '#'), "larger than 256 KiB"},
      {std::string(10000, '['), "8 levels deep"},
      {"site: " + std::string(5000, 'a'), "longer than 4096"},
      {"tiers: &a {b: *a}", "refers to what contains it"},
      {doubling, "more than 4 MiB"},
  });
}

TEST_F(SettingsTest, ReadsTheKeysOfTheLifecycle) {
  const Settings settings = load(R"(pull_to: 'Scratch:'
promote_to: big
tiers:
  fast: {quota: []}
  big:
    path: /big
    lasting: yes
    auto_remove: off
    keep_trash: 2w
    quota: [LFS, cindata]
    quota_command: myquota "$1" | awk '{print $2, $3}'
)");
  const Tier& big = settings.tier("big");
  EXPECT_EQ(settings.pull_to + " " + settings.promote_to, "scratch big");
  EXPECT_TRUE(big.lasting);
  EXPECT_FALSE(big.auto_remove);
  EXPECT_EQ(big.keep_trash, 14 * 24h);
  EXPECT_THAT(big.quota, ElementsAre("lfs", "cindata"));
  EXPECT_EQ(big.quota_command, R"(myquota "$1" | awk '{print $2, $3}')");
  EXPECT_THAT(settings.tier("fast").quota, IsEmpty());
  EXPECT_EQ(shown("tiers.work.quota"), "auto from default");
  EXPECT_EQ(shown("tiers.work.keep_trash"), "3d from default");
  EXPECT_EQ(shown("tiers.work.lease"), "1d from default");
  expect_refusals({
      {"pull_to: fsat", "did you mean 'fast'?"},
      {"project: ../x", "not a project"},
      {"site: lumo", "did you mean 'lumi'?"},
      {"tiers: {fast: {quota: 1T}}", "for a limit of your own, use the setting 'budget'"},
      {"tiers: {fast: {quota: [auto, lfs]}}", "part of a list"},
      {"tiers: {fast: {keep_trash: 3m}}", "minutes or months"},
      {"tiers: {fast: {lasting: true, purge_after: 9d}}", "cannot be lasting"},
  });
}

TEST_F(SettingsTest, APurgedTierIsNotLastingAndIsRescuedToThoseThatAre) {
  std::vector<std::string> lasting;
  for (const Tier& tier : load().tiers) {
    if (tier.lasting) lasting.push_back(tier.name);
  }
  EXPECT_THAT(lasting, ElementsAre("home", "work", "fast"));
  files_[kSystem] = "tiers: {fast: {lasting: true}}";
  const Settings settings = load("tiers: {fast: {purge_after: 10d}}");
  EXPECT_FALSE(settings.tier("fast").lasting);
  EXPECT_EQ(settings.tier("fast").rescue_before, 5 * 24h);
  EXPECT_THAT(settings.tier("fast").rescue_to, ElementsAre("work"));
  EXPECT_THAT(settings.tier("scratch").rescue_to, ElementsAre("work"));
}

TEST_F(SettingsTest, ReadsAnEndAsPeopleTypeIt) {
  for (const auto& [typed, understood] :
       Cases{{"2027-06-30", "2027-06-30"},
             {"'2027-06-30'", "2027-06-30"},
             {"\" 2027/6/30 \"", "2027-06-30"},
             {"2027-06-30 18:00", "2027-06-30T18:00:00Z"},
             {"2027-06-30 18:00 UTC", "2027-06-30T18:00:00Z"},
             {"2027-06-30T23:59:59.999Z", "2027-06-30T23:59:59Z"},
             {"2027-06-30T01:00:00+02:00", "2027-06-29T23:00:00Z"},
             {"2027-06-30 18:00:00 -05", "2027-06-30T23:00:00Z"},
             {"Never", "never"}}) {
    load("tiers:\n  work:\n    ends: " + typed);
    EXPECT_EQ(shown("tiers.work.ends"), understood + " from " + kUser + ":3") << typed;
  }
  expect_refusals({{"tiers: {work: {ends: 06/07/2027}}", "must begin with the year"},
                   {"tiers: {work: {ends: 27-06-30}}", "must begin with the year"},
                   {"tiers: {work: {ends: 30d}}", "must begin with the year"},
                   {"tiers: {work: {ends: 2027-06}}", "a month and its day"},
                   {"tiers: {work: {ends: 2027-30-06}}", "a month and its day"},
                   {"tiers: {work: {ends: 2027-06-45}}", "a month and its day"},
                   {"tiers: {work: {ends: 2027-06-31}}", "no such day"},
                   {"tiers: {work: {ends: 2207-06-30}}", "from 2000 to 2099"},
                   {"tiers: {work: {ends: '2027-06-30 6:00 pm'}}", "'pm' is neither"},
                   {"tiers: {work: {ends: '2027-06-30 18:00 CEST'}}", "'cest' is neither"}});
}

TEST_F(SettingsTest, ATierEndsWithTheOneAroundIt) {
  const Settings settings = load("tiers: {work: {ends: 2027-06-30}, mine: {path: /work/ann}}");
  EXPECT_EQ(settings.tier("mine").ends, settings.tier("work").ends);
  EXPECT_EQ(settings.tier("mine").rescue_before, 7 * 24h);
  EXPECT_EQ(settings.tier("fast").ends, std::nullopt);
}

TEST_F(SettingsTest, RescuesOnlyToALastingPlaceOnARemote) {
  const std::string remotes =
      "remotes: {tape: {ssh: a, tiers: {deep: /d, tmp: /t}, lasting: [deep]}, "
      "s3: {rclone: 'a:b', lasting: true}}\ntiers: {work: {rescue_to: ";
  EXPECT_THAT(load(remotes + "[Tape:deep, s3]}}").tier("work").rescue_to,
              ElementsAre("tape:deep", "s3"));
  expect_refusals({{remotes + "[tape:tmp]}}", "may be purged"},
                   {remotes + "[tape]}}", "names no tier of that remote"},
                   {remotes + "[tape:/d]}}", "names no tier of that remote"},
                   {remotes + "[host:/d]}}", "there is no tier"}});
}

class SiteTest : public SettingsTest {
 protected:
  SiteTest() {
    environment() = {{"HOME", "/home/ann"}, {"USER", "ann"}};
    sources_.is_folder = [this](const std::string& path) { return folders_.contains(path); };
    sources_.group_names = [this] { return groups_; };
  }

  // Each present tier but home and local.
  static std::vector<std::string> areas(const Settings& settings) {
    std::vector<std::string> lines;
    for (const Tier& tier : settings.tiers) {
      if (tier.name == "home" || tier.is_per_node()) continue;
      lines.push_back(tier.name + " " + tier.path + (tier.shared ? " shared" : "") +
                      (tier.lasting ? " lasting" : "") + (tier.purge_after ? " purged" : "") +
                      (tier.auto_remove ? "" : " kept"));
    }
    return lines;
  }

  std::set<std::string> folders_;
  std::vector<std::string> groups_{"users", "Prj_A", "Prj_B", "Prj_A"};
};

TEST_F(SiteTest, EachProfileIsDetectedUnlessASiteIsNamed) {
  EXPECT_THAT(profile_names(), ElementsAre("alps", "frontier", "isambard-ai", "jean-zay", "jupiter",
                                           "leonardo", "lumi", "odin", "perlmutter", "polaris"));
  EXPECT_EQ(shown("site"), "none from default");
  for (const std::string& name : profile_names()) {
    if (built_in_profile(name).folder.empty()) continue;
    folders_ = {built_in_profile(name).folder};
    EXPECT_EQ(load("site: none").site, "none");
    EXPECT_EQ(load("site: lumi").site, "lumi");
    EXPECT_EQ(load("site: auto").site, name);
    EXPECT_EQ(shown("site"), name + " from the folder " + *folders_.begin());
  }
}

TEST_F(SiteTest, VariablesDetectASiteOnlyIfAllAreSetAndNoFolderDoes) {
  environment()["DSDIR"] = "/data";
  EXPECT_EQ(load().site, "none");
  environment()["CCFRHOME"] = "/home/ann";
  EXPECT_EQ(shown("site"), "jean-zay from $DSDIR, $CCFRHOME");
  folders_ = {"/appl/lumi"};
  EXPECT_EQ(load().site, "lumi");
}

TEST_F(SiteTest, OnAlpsEachScratchKeepsItsTermWhereverTheVariablePoints) {
  folders_ = {"/capstor/scratch/cscs"};
  environment().insert({{"SCRATCH", "/iopsstor/scratch/cscs/ann"}, {"STORE", "/store/g1"}});
  const Settings settings = load();
  EXPECT_THAT(areas(settings), ElementsAre("work /store/g1 shared lasting",
                                           "scratch /capstor/scratch/cscs/ann purged",
                                           "fast /iopsstor/scratch/cscs/ann purged"));
  EXPECT_EQ(settings.tier("fast").purge_after, 14 * 24h);
  EXPECT_EQ(load("project: a07").tier("work").path, "/capstor/store/cscs/swissai/a07");
}

TEST_F(SiteTest, EveryPurgedTierOfAProfileLeavesAWeekOfNightsToRescueToALastingOne) {
  for (const char* name : {"PROJECT", "PROJECTDIR", "PSCRATCH", "SCRATCH", "SCRATCHDIR", "WORK"})
    environment()[name] = std::string("/") + name;
  int purged = 0;
  for (const std::string& name : profile_names()) {
    const Settings settings = load("project: p1\nsite: " + name);
    EXPECT_NE(settings.find_tier(settings.pull_to), nullptr) << name;
    EXPECT_TRUE(settings.tier(settings.promote_to).lasting) << name;
    for (const Tier& tier : settings.tiers) {
      if (!tier.purge_after) continue;
      ++purged;
      EXPECT_EQ(tier.rescue_before, 7 * 24h) << name;
      EXPECT_TRUE(settings.tier(tier.rescue_to.at(0)).lasting) << name;
      EXPECT_EQ(tier.is_purge_assumed, name == "jupiter") << name;
    }
  }
  EXPECT_EQ(purged, 9);
}

TEST_F(SiteTest, TheProjectIsAnAccountOnlyWhereTheSiteSaysSo) {
  EXPECT_EQ(load("{site: lumi, project: project_1}").slurm.project_account, "project_1");
  EXPECT_EQ(load("{site: lumi}").slurm.project_account, "");
  EXPECT_EQ(load("{site: perlmutter, project: m1}").slurm.project_account, "");
}

TEST_F(SettingsTest, AnAssumedPurgeStaysAssumedInASweep) {
  EXPECT_FALSE(load("tiers: {scratch: {purge_after: 40d}}").tier("scratch").is_purge_assumed);
  sources_.remembered = load("").remembered();
  EXPECT_TRUE(load("").tier("scratch").is_purge_assumed);
}

TEST_F(SiteTest, OnLeonardoTheVariablesWinUnlessAProjectIsSet) {
  folders_ = {"/leonardo_work", "/leonardo_work/Prj_A"};
  EXPECT_THAT(areas(load()), ElementsAre("work /leonardo_work/Prj_A shared lasting",
                                         "scratch /leonardo_scratch/large/userexternal/ann purged",
                                         "fast /leonardo_scratch/fast/Prj_A shared lasting"));
  EXPECT_EQ(shown("tiers.work.quota"), "lfs, cindata from site leonardo");
  environment().insert({{"WORK", "/w"}, {"FAST", "/f"}, {"CINECA_SCRATCH", "/s"}});
  environment()["SLURM_JOB_ACCOUNT"] = "prj_a";
  EXPECT_THAT(areas(load()),
              ElementsAre("work /w shared lasting", "scratch /s purged", "fast /f shared lasting"));
  EXPECT_THAT(areas(load("project: Prj_B")),
              ElementsAre("work /leonardo_work/Prj_B shared lasting", "scratch /s purged",
                          "fast /leonardo_scratch/fast/Prj_B shared lasting"));
}

TEST_F(SiteTest, TheProjectIsTheJobsAccountOrTheOnlyGroupWithAFolder) {
  files_[kUser] = "site: polaris";
  folders_ = {"/eagle/Prj_A"};
  EXPECT_EQ(shown("project"), "Prj_A from your only project group");
  folders_.insert({"/eagle/Prj_B", "/eagle/guest"});
  EXPECT_THAT(refusal([&] { load().tier("work"); }), HasSubstr("the setting 'project' is not set"));
  environment()["PBS_ACCOUNT"] = "guest";
  EXPECT_EQ(shown("project"), "guest from $PBS_ACCOUNT");
  environment()["SLURM_JOB_ACCOUNT"] = "../eagle/guest";
  EXPECT_EQ(shown("project"), "guest from $PBS_ACCOUNT");
  for (const char* account : {"prj_b_g", "prj_b"}) {
    environment()["SLURM_JOB_ACCOUNT"] = account;
    EXPECT_EQ(shown("project"), "Prj_B from $SLURM_JOB_ACCOUNT");
  }
  EXPECT_THAT(areas(load()), ElementsAre("work /eagle/Prj_B shared lasting"));
  environment()["STAGE_PROJECT"] = "x";
  EXPECT_EQ(shown("project"), "x from $STAGE_PROJECT");
  EXPECT_EQ(load("project: y\ntiers: {work: {path: /p/$STAGE_PROJECT}}").tier("work").path, "/p/y");
}

TEST_F(SiteTest, OnLumiThePurgeIsOptIn) {
  files_[kSystem] = "site: lumi\nproject: project_7";
  environment()["SCRATCH"] = "/ignored";
  EXPECT_THAT(areas(load()),
              ElementsAre("work /project/project_7 shared lasting",
                          "scratch /scratch/project_7 shared", "fast /flash/project_7 shared"));
  EXPECT_THAT(load("tiers: {scratch: {purge_after: 90d}}").tier("scratch").rescue_to,
              ElementsAre("work"));
}

TEST_F(SiteTest, OnOdinNothingInTheMirroredMountsIsRemovedUnasked) {
  folders_ = {"/mnt/odin"};
  environment().insert({{"WORK", "/mnt/odin/team"}, {"FAST", "/mnt/odin2"}});
  EXPECT_THAT(
      areas(load()),
      ElementsAre("work /mnt/odin/team shared lasting kept", "fast /mnt/odin2 shared lasting",
                  "odin /mnt/odin lasting kept", "qcs /mnt/qcs lasting kept"));
  EXPECT_EQ(load().pull_to, "odin");
  EXPECT_TRUE(load("tiers: {odin: {auto_remove: true}}").tier("work").auto_remove);
}

class RememberedTest : public SiteTest {
 protected:
  // What `stage track` and then cron would do.
  void remember() {
    sources_.remembered = load().remembered();
    sources_.config_flag.reset();
    environment().clear();
  }
};

TEST_F(RememberedTest, TheTiersStayWhateverFilesAndEnvironmentSay) {
  environment().insert({{"WORK", "/w$HOME/\xff #: {a"}, {"SCRATCH", "/s"}});
  files_[kUser] = "tiers: {scratch: {group: g}}";
  const std::vector<std::string> before = areas(load());
  remember();
  EXPECT_EQ(load().remembered(), sources_.remembered);

  environment() = {{"WORK", "/other"}, {"FAST", "/fast"}, {"HOME", "/home/bob"}};
  folders_ = {"/mnt/odin"};
  const Settings settings = load(
      "site: lumi\ntiers: {work: {path: /x, group: y, shared: no}, scratch: {group: h}, new: "
      "{path: /n}}");
  EXPECT_EQ(areas(settings), before);
  EXPECT_EQ(settings.tier("home").path, "/home/ann");
  EXPECT_EQ(settings.tier("work").group, std::nullopt);
  EXPECT_EQ(settings.tier("scratch").group, "g");
  EXPECT_THAT(refusal([&] { settings.tier("new"); }), HasSubstr("run `stage track` again"));
}

TEST_F(RememberedTest, OtherKeysOutliveTheirFileButYieldToLaterEdits) {
  environment().insert({{"WORK", "/work"}, {"SCRATCH", "/s"}});
  sources_.config_flag = "/named.yaml";
  files_["/named.yaml"] =
      "tiers: {scratch: {purge_after: 40min, lease: 1d 2h 3s, budget: 1G, quota_command: q}, "
      "gone: {path: $GONE}, old: {path: /old, purge_after: 9d, rescue_to: [gone, work]}}";
  remember();
  EXPECT_EQ(load().tier("scratch").budget_bytes, kGiB);

  files_.erase("/named.yaml");
  const Tier scratch = load().tier("scratch");
  EXPECT_EQ(scratch.budget_bytes, std::nullopt);
  EXPECT_EQ(scratch.purge_after, 40min);
  EXPECT_EQ(scratch.lease, 26h + 3s);
  EXPECT_EQ(scratch.quota_command, "q");
  EXPECT_THAT(load().tier("old").rescue_to, ElementsAre("work"));

  files_[kProject] = "tiers: {scratch: {max_files: 5}}";
  const Settings edited = load("tiers: {scratch: {purge_after: 30d}, home: {purge_after: 4d}}");
  EXPECT_EQ(edited.tier("scratch").max_files, 5U);
  EXPECT_EQ(edited.tier("scratch").rescue_before, 7 * 24h);
  EXPECT_THAT(edited.tier("home").rescue_to, ElementsAre("work", "fast"));
  EXPECT_FALSE(edited.tier("home").lasting);
}

TEST_F(RememberedTest, KeepsTheSiteAndTheProject) {
  folders_ = {"/appl/lumi"};
  environment()["SLURM_JOB_ACCOUNT"] = "prj_b";
  remember();
  folders_ = {"/project/Prj_A"};
  EXPECT_EQ(shown("site"), "lumi from stage track");
  EXPECT_EQ(shown("project"), "Prj_B from stage track");
  EXPECT_EQ(shown("tiers.fast.path"), "/flash/Prj_B from stage track");
}

TEST_F(RememberedTest, IgnoresUnknownKeysAndRefusesBadValues) {
  remember();
  sources_.remembered->values.insert({{"later", "x"}, {"tiers.home.later", "x"}, {"", ""}});
  EXPECT_EQ(load().tiers.size(), 3U);
  sources_.remembered->values["tiers.home.path"] = "relative";
  EXPECT_THAT(refusal([&] { load(); }), StartsWith("stage track: tiers.home.path: 'relative'"));
}

using ProjectFileTest = SettingsTest;

TEST_F(ProjectFileTest, SetsNamesAndBudgets) {
  files_[kProject] =
      "names: {a: work:m/a, b: /fast/b, c: FAST:c}\ntiers: {fast: {budget: 1G, max_files: 9}}";
  const Settings settings = load("names: {c: ~/c}");
  EXPECT_THAT(settings.warnings, IsEmpty());
  EXPECT_EQ(settings.names,
            (Environment{{"a", "work:m/a"}, {"b", "/fast/b"}, {"c", "/home/ann/c"}}));
  EXPECT_TRUE(settings.is_project_name("A"));
  EXPECT_FALSE(settings.is_project_name("c"));
  EXPECT_EQ(settings.tier("fast").max_files, 9U);
  environment().erase("FAST");
  EXPECT_THAT(load().warnings, ElementsAre(HasSubstr("names.b is ignored")));
}

TEST_F(ProjectFileTest, SetsAnEndThatChoosesNoTargetAndSharesNoBudget) {
  files_[kProject] = "tiers: {work: {ends: 2027-06-30}}";
  files_[kSystem] = "tiers: {work: {rescue_to: [home]}}";
  const Tier work = load("tiers: {work: {budget: 1G}}").tier("work");
  EXPECT_TRUE(work.ends);
  EXPECT_FALSE(work.has_own_rescue_to);
  EXPECT_FALSE(work.evicts_for_all());
  EXPECT_TRUE(load("tiers: {work: {rescue_to: [home]}}").tier("work").has_own_rescue_to);
  EXPECT_FALSE(load("tiers: {work: {ends: never}}").tier("work").ends);
}

TEST_F(ProjectFileTest, LiesWhereTheLastLayerPutsTheWorkTier) {
  files_[kProject] = "names: {a: work:old}";
  files_["/other/stage.yaml"] = "names: {a: work:new}";
  EXPECT_EQ(load("tiers: {work: {path: /other}}").location_of("a"), "work:new");
}

TEST_F(ProjectFileTest, CannotSetAnythingElse) {
  const std::string trusted = values(load());
  for (const char* text : {"remotes: {a: {ssh: -oOption}}",
                           "tiers: {fast: {path: /b}}",
                           "tiers: {new: {budget: 1G}}",
                           "tiers: {home: {shared: true}}",
                           "tiers: {work: {group: all}}",
                           "tiers: {fast: {lease: 1s}}",
                           "tiers: {scratch: {purge_after: never}}",
                           "tiers: {scratch: {rescue_before: 1s}}",
                           "tiers: {scratch: {rescue_to: []}}",
                           "tiers: {home: {ends: 2027-06-30}}",
                           "site: lumi",
                           "bwlimit: 1K",
                           "stall_after: 1s",
                           "project: other",
                           "pull_to: home",
                           "promote_to: scratch",
                           "tiers: {scratch: {lasting: true}}",
                           "tiers: {fast: {auto_remove: false}}",
                           "tiers: {fast: {keep_trash: 1s}}",
                           "tiers: {fast: {quota: none}}",
                           "tiers: {fast: {quota_command: id}}"}) {
    files_[kProject] = text;
    EXPECT_EQ(values(load()), trusted) << text;
    EXPECT_THAT(load().warnings, ElementsAre(StartsWith("/work/stage.yaml:1: "))) << text;
  }
}

TEST_F(ProjectFileTest, CannotPointAtHostsOrPrivateFiles) {
  files_[kUser] =
      "tiers: {mine: {path: /work/ann}, other: {path: /other, group: y}, fast: {shared: no}}\n"
      "remotes: {mover: {ssh: mover.example.org}}";
  for (const std::string location : {"home:.ssh",
                                     "scratch:a",
                                     "fast:a",
                                     "other:a",
                                     "~",
                                     "~/a",
                                     "$HOME",
                                     "work:$USER",
                                     "/home/ann",
                                     "/workshop",
                                     "/work/../home",
                                     "work:..",
                                     "work:a/../../b",
                                     "work:/etc",
                                     "work:./ann/a",
                                     "/work//ann",
                                     "mover:a",
                                     "host.example.org:/a",
                                     "hf:org/name",
                                     "a"}) {
    files_[kProject] = "names:\n  good: work:a\n  bad: " + location;
    const Settings settings = load();
    EXPECT_EQ(settings.names, (Environment{{"good", "work:a"}})) << location;
    EXPECT_THAT(settings.warnings, ElementsAre(HasSubstr(":3: names.bad is ignored"))) << location;
  }
}

TEST_F(ProjectFileTest, IsReportedAndSkippedWhenBrokenOrUnreadable) {
  files_[kProject] = "names: {a: work:a}\ntiers: {fast: {budget: lots}}";
  EXPECT_THAT(load().names, IsEmpty());
  EXPECT_THAT(load().warnings,
              ElementsAre(HasSubstr("settings file: /work/stage.yaml:2: tiers.fast")));
  unreadable_ = kProject;
  EXPECT_THAT(load().warnings, ElementsAre(HasSubstr("/work/stage.yaml: Permission denied")));
}

TEST_F(ProjectFileTest, IsTrustedWhenTheUserNamesIt) {
  files_[kProject] = "jobs: 3";
  sources_.config_flag = kProject;
  EXPECT_EQ(load().jobs, 3U);
  EXPECT_THAT(load().warnings, IsEmpty());
}

TEST_F(ProjectFileTest, MayNotDescribeALayout) {
  files_[kProject] = "layouts:\n  mine:\n    pattern: checkpoint-{step}\n";
  EXPECT_THAT(load().layouts, IsEmpty());
  EXPECT_THAT(load().warnings, ElementsAre(HasSubstr(":3: layouts.mine.pattern is ignored")));
}

TEST_F(SettingsTest, ALayoutIsMergedKeyByKey) {
  files_[kSystem] = "layouts: {mine: {pattern: a*, marker: DONE, optimizer: [adam.pt]}}";
  const Settings settings = load(
      "layouts:\n  Mine:\n    pattern: ./save-*/\n    step: meta.json:it\n    marker: none\n"
      "    required:\n      - ./net//my w.pt\n      - ../{name}.sum\n");
  ASSERT_EQ(settings.layouts.size(), 1U);
  const LayoutDescription& layout = settings.layouts[0];
  EXPECT_EQ(layout.name, "mine");
  EXPECT_THAT(layout.patterns, ElementsAre("save-*"));
  EXPECT_EQ(layout.step_file, "meta.json");
  EXPECT_EQ(layout.step_key, "it");
  EXPECT_THAT(layout.markers, IsEmpty());
  EXPECT_THAT(layout.required, ElementsAre("net/my w.pt", "../{name}.sum"));
  EXPECT_THAT(layout.optimizer, ElementsAre("adam.pt"));
  EXPECT_EQ(shown("layouts.mine.pattern"), std::string("save-* from ") + kUser + ":3");
}

TEST_F(SettingsTest, AWrongLayoutIsRefusedWithItsLine) {
  const std::string start = "layouts:\n  mine:\n    ";
  const std::string named = start + "pattern: s{step}\n    ";
  expect_refusals({
      {start, ":2: the layout 'mine' is empty"},
      {"layouts:\n  pattern: s{step}", ":2: 'pattern' cannot name a layout"},
      {start + "marker: DONE", ":3: layouts.mine.marker: the layout has no pattern"},
      {start + "patern: s", ":3: unknown key 'patern'"},
      {start + "pattern: {step}", ":3: layouts.mine.pattern: this setting takes text"},
      {named + "pointer: [a, b]", "takes a single value"},
      {named + "pointer: a/b", "is not a single name"},
      {named + "pointer_text: '{step}'", "the layout has no pointer"},
      {named + "check: trainor", "is not a known check"},
      {named + "signs: a & /b", "is neither inside a checkpoint"},
      {named + "required: '{epoch}.pt'", "uses {epoch}, but the pattern does not"},
      {start + "pattern: runs/s{step}", "is not a single name"},
      {start + "pattern: s{rank}", "has an unknown field"},
      {start + "pattern: s{step}-{step}", "has {step} twice"},
      {start + "pattern: '*{step}*'", "would match almost any name"},
      {start + "pattern: s*\n    marker: done{step}",
       ":4: layouts.mine.marker: the value uses {step}"},
      {start + "pattern: s*\n    step: 'meta.json:'", "has no key after the colon"},
      {named + "step: STEP", ":4: layouts.mine.step: the pattern gives the step already"},
      {named + "marker: '*.done'", "has a wildcard"},
      {named + "marker: ../DONE", "would be shared by all checkpoints"},
      {named + "required: [/etc/a]",
       ":4: layouts.mine.required: '/etc/a' is neither inside a checkpoint"},
      {named + "required: a/../../b", "is neither inside a checkpoint nor beside it"},
      {named + "required: ../{name}*", "has a wildcard, but is outside"},
      {named + "optimizer: ','", "names no file"},
  });
}

}  // namespace
}  // namespace stage
