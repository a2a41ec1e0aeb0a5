#include "core/records/labels.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "core/items/item_records.h"
#include "core/records/record_file.h"
#include "io/base/path.h"
#include "support/spied_folder.h"

namespace stage {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class Labels : public SpiedFolder, public ::testing::Test {
 protected:
  Labels() {
    put_file(scratch / "a.json", "{}");
    write_label(root, "a.json", "first");
  }

  void replace_record() {
    put_file(scratch / "new", "{}");
    std::filesystem::rename(scratch / "new", scratch / "a.json");
  }
  std::optional<std::string> label() { return list_records(root).records.at(0).label; }
};

TEST_F(Labels, ShowInOneListing) {
  put_file(scratch / "b.json", "{}");
  const RecordListing listing = list_records(root);
  ASSERT_THAT(listing.records, SizeIs(2));
  EXPECT_EQ(listing.records[0].label, "first");
  EXPECT_EQ(listing.records[1].label, std::nullopt);
  EXPECT_THAT(listing.stale_labels, IsEmpty());
}

TEST_F(Labels, OfAReplacedRecordDoNotCount) {
  replace_record();
  EXPECT_EQ(label(), std::nullopt);
  write_label(root, "a.json", "second");
  EXPECT_EQ(label(), "second");
  EXPECT_THAT(list_records(root).stale_labels, ElementsAre(label_file("a.json", "first")));
}

TEST_F(Labels, CanBeGivenAgainAfterAReplacement) {
  replace_record();
  write_label(root, "a.json", "first");
  EXPECT_EQ(label(), "first");
}

TEST_F(Labels, ThatContradictEachOtherDoNotCount) {
  write_label(root, "a.json", "planted");
  EXPECT_EQ(label(), std::nullopt);
}

TEST(PathKey, NeverHidesThatOnePathLiesInAnother) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 200; ++round) {
    std::string outer = "/";
    for (auto depth = random() % 30; depth > 0; --depth)
      outer = join(outer, std::to_string(random()));
    std::string inner = outer;
    for (auto depth = random() % 30; depth > 0; --depth)
      inner = join(inner, std::to_string(random()));
    EXPECT_TRUE(may_overlap(path_key(outer), path_key(inner))) << inner;
    EXPECT_TRUE(path_key(inner).starts_with(path_key(outer))) << inner;
  }
  EXPECT_FALSE(may_overlap(path_key("/runs/ft"), path_key("/runs/ft2")));
}

TEST(ItemLabel, ReadsBackAndFitsIntoAFileName) {
  std::string deep;
  for (int depth = 0; depth < 100; ++depth) deep += "/name";
  for (const std::string& key : {std::string(), path_key(deep)}) {
    const ItemLabel label{true, Amount{UINT64_MAX, 10'000'000}, "0123abcd", key, key};
    EXPECT_EQ(ItemLabel::parse(label.text()).value().text(), label.text());
    EXPECT_LE(label_file(std::string(33, 'a') + ".json", label.text()).size(), 255U);
  }
  EXPECT_FALSE(ItemLabel::parse("i.zz.1.0123abcd.p.s"));
}

}  // namespace
}  // namespace stage
