#include "core/items/tags.h"

#include <gmock/gmock.h>

#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "core/items/version_name.h"
#include "support/sandbox.h"

namespace stage {
namespace {

using ::testing::HasSubstr;

TEST(TagNames, AreANameAndALabelOfPlainCharacters) {
  for (const char* tag : {"chat@prod", "a@1", "Llama-3.1_8B+lora@v1.2-rc", "a@0123456789a", "a@.b"})
    EXPECT_EQ(why_no_tag(tag), "") << tag;
  for (const char* text : {"", "chat", "@", "chat@", "@prod", "a@b@c", "a/b@c", "a@b/c", "work:a@b",
                           ".a@b", "-a@b", "a b@c", "a@b\n", "é@b", "$A@b", "~@b"})
    EXPECT_THAT(why_no_tag(text), HasSubstr("NAME@LABEL")) << text;
  EXPECT_EQ(why_no_tag("a@" + std::string(198, 'x')), "");
  EXPECT_THAT(why_no_tag("a@" + std::string(199, 'x')), HasSubstr("longer than 200 bytes"));
}

TEST(TagNames, NeverLookLikeAVersion) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 1000; ++round) {
    const Digest id = hash(std::to_string(random()));
    const std::string version = version_name("chat", id, round % 2 == 0 ? 1 : round);
    std::string shouted = version;
    for (char& c : shouted) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    for (const std::string& text :
         {version, shouted, "chat@" + id.hex().substr(0, 12 + random() % 21)})
      ASSERT_THAT(why_no_tag(text), HasSubstr("the ID of a version")) << text;
  }
}

class TagRecords : public ::testing::Test {
 protected:
  // `parent` may have any bytes.
  std::string new_item(const std::string& parent) {
    put_file(site / "scratch/source/a.dat", parent);
    const CommandResult result =
        site.run({"promote", "scratch:source", "--to", site / parent, "--as", "item"});
    EXPECT_EQ(result.exit_code, 0) << result.err;
    erase_tree(site / "scratch/source");
    return site / parent + "/item";
  }

  // Empty if there is no such tag.
  std::string tagged_item() {
    const nlohmann::json tags = nlohmann::json::parse(site.run({"tag", "--json"}).out).at("tags");
    EXPECT_LE(tags.size(), 1U);
    return tags.empty() ? "" : tags[0].at("path").get<std::string>();
  }

  bool is_held(const std::string& item) {
    return site.run({"rm", "--dry-run", item}).err.find("tagged chat@prod") != std::string::npos;
  }

  Sandbox site;
};

TEST_F(TagRecords, FollowAnySeriesOfMovesWhateverTheClocksSay) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  const std::array items{new_item("work/a"), new_item("work/b"), new_item("fast/c")};
  std::string now;
  std::string before;
  for (int round = 0; round < 30; ++round) {
    site.clock_offset = std::chrono::hours(random() % 48);
    const std::size_t choice = random() % (items.size() + 2);
    std::vector<std::string> command{"tag", "--delete", "chat@prod"};
    std::string wanted;
    if (choice < items.size()) {
      command[1] = wanted = items.at(choice);
    } else if (choice == items.size()) {
      command[1] = "--rollback";
      wanted = before;
    }
    const bool is_possible = !wanted.empty() || (command[1] == "--delete" && !now.empty());
    const CommandResult result = site.run(command);
    SCOPED_TRACE("round " + std::to_string(round) + ", " + command[1] + ": " + result.err);
    ASSERT_EQ(result.exit_code == 0, is_possible);
    if (is_possible && wanted != now) before = std::exchange(now, wanted);
    ASSERT_EQ(tagged_item(), now);
    for (const std::string& item : items) ASSERT_EQ(is_held(item), item == now) << item;
  }
}

TEST_F(TagRecords, HoldAnItemWithAnyBytesInItsPath) {
  std::string folder = "%41";
  for (int byte = 1; byte < 256; ++byte) {
    if (byte % 100 == 0) folder += '/';
    if (byte != '$') folder += static_cast<char>(byte);
  }
  const std::string odd = new_item("work/" + folder);
  for (const char* other : {"work/a", "fast/b"}) {
    ASSERT_EQ(site.run({"tag", odd, "chat@prod"}).exit_code, 0);
    ASSERT_EQ(site.run({"tag", new_item(other), "chat@prod"}).exit_code, 0);
    EXPECT_FALSE(is_held(odd));
    ASSERT_EQ(site.run({"tag", "--rollback", "chat@prod"}).exit_code, 0);
    EXPECT_TRUE(is_held(odd));
  }
}

TEST_F(TagRecords, ThatAreDamagedAreReportedAndSkipped) {
  const std::array items{new_item("work/a"), new_item("work/b")};
  for (const std::string& item : items)
    ASSERT_EQ(site.run({"tag", item, "chat@prod"}).exit_code, 0);
  std::set<std::string> records;
  for (const auto& entry : std::filesystem::directory_iterator(site / "work/.stage/tags"))
    records.insert(entry.path());
  const std::string last = *records.rbegin();
  const std::string text = get_file(last);
  erase_tree(last);
  put_file(last, text.substr(0, text.size() / 2));

  EXPECT_THAT(site.run({"tag"}).err, HasSubstr(last + " is damaged"));
  EXPECT_EQ(tagged_item(), items[0]);
  EXPECT_TRUE(is_held(items[0]));
  ASSERT_EQ(site.run({"tag", items[1], "chat@prod"}).exit_code, 0);
  EXPECT_EQ(tagged_item(), items[1]);
}

}  // namespace
}  // namespace stage
