#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "core/formats/container.h"
#include "support/data_samples.h"
#include "support/scenarios.h"

namespace stage {
namespace {

using NeededFiles = std::map<std::string, std::uint64_t>;
using enum Soundness;

ContainerCheck check_data(const std::string& name, const std::string& content) {
  return check_container(name, MemoryBytes(content));
}

Soundness soundness_of(const std::string& name, const std::string& content) {
  return check_data(name, content).soundness;
}

TEST(DataFiles, AreKnownByPathAndAreNoSignOfAModel) {
  for (const char* path : {"a/b.parquet", "a.arrow", "a.tar", "a.idx", "state.json"}) {
    EXPECT_TRUE(may_be_data_file(path)) << path;
    EXPECT_FALSE(may_be_container(path)) << path;
  }
  for (const char* path : {"_temporary/0.parquet", "a/._0.tar", "trainer_state.json", "a.tar.gz"})
    EXPECT_FALSE(may_be_data_file(path)) << path;
}

TEST(DataFiles, AreDamagedWhereverTheyAreCutAfterTheirMagic) {
  for (const auto& [name, content] :
       TextPairs{{"a.parquet", sample_table()},
                 {"encrypted.parquet", sample_table("PARE")},
                 {"a.arrow", sample_table("ARROW1")},
                 {"a.feather", sample_table("FEA1")},
                 {"a.idx", sample_token_index({3, 4, 5})},
                 {"dataset_dict.json", R"({"splits": ["train", "test"]})"}}) {
    EXPECT_EQ(soundness_of(name, content), kSound) << name;
    for (std::size_t length = 9; length < content.size(); ++length)
      ASSERT_EQ(soundness_of(name, content.substr(0, length)), kDamaged) << name << length;
  }
}

TEST(DataFiles, OfRandomMembersAreDamagedWhereverACutFallsInsideOne) {
  std::mt19937_64 random(GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 400; ++round) {
    const bool is_tar = round % 2 == 0;
    const std::string name = is_tar ? "0.tar" : "0.arrow";
    const auto member = [&](std::size_t size) {
      return is_tar ? tar_member(std::string(size, 'x')) : arrow_message(std::string(size, 'x'));
    };
    std::string file = member(random() % 3000);
    for (std::size_t more = random() % 9; more > 0; --more) file += member(random() % 9000);
    ASSERT_EQ(soundness_of(name, file + (is_tar ? tar_end() : arrow_end())), kSound);
    ASSERT_EQ(soundness_of(name, file), is_tar ? kDamaged : kUnknown);

    const std::string last = member(random() % 9000);
    const std::size_t end = is_tar ? std::max<std::size_t>(last.rfind('x') + 1, 512) : last.size();
    file += last.substr(0, 1 + random() % (end - 1));
    ASSERT_EQ(soundness_of(name, file), kDamaged) << name << " of " << file.size();
  }
}

TEST(DataFiles, ThatAreClosedCostFewSmallReads) {
  std::string tar;
  std::string stream;
  for (int i = 0; i < 50; ++i) {
    tar += tar_member(std::string(100'000, 'x'));
    stream += arrow_message(std::string(100'000, 'x'));
  }
  for (const auto& [name, content] :
       TextPairs{{"a.tar", tar + tar_end()},
                 {"a.arrow", stream + arrow_end()},
                 {"a.parquet", sample_table("PAR1", 1 << 20)},
                 {"a.onnx", sample_onnx(proto_field(5, proto_field(9, tar)))},
                 {"a.idx", sample_token_index(std::vector<std::uint32_t>(50'000, 7))}}) {
    const MemoryBytes bytes(content);
    EXPECT_EQ(check_container(name, bytes).soundness, kSound) << name;
    EXPECT_LE(bytes.reads(), 5) << name;
    EXPECT_LT(bytes.bytes_read(), 100'000) << name;
  }
}

TEST(DataFiles, OfOtherFormatsUnderTheSameNamesAreNotRefused) {
  const std::string noise(2000, 'n');
  for (const auto& [name, content] :
       TextPairs{{"0.tar", "\x1f\x8b" + noise},
                 {"0.tar", sample_torch_zip()},
                 {"0.tar", tar_end()},
                 {"0.tar", tar_member("a") + tar_end() + "signed"},
                 {"0.tar", tar_member("a") + std::string(512, '\0')},
                 {"0.tar", tar_member("a") + std::string((1 << 16) - 1024, '\0')},
                 {"0.tar", tar_member(std::string(50'000, '\0')) + tar_end()},
                 {"0.tar", tar_member(noise, 'M').substr(0, 900)},
                 {"0.parquet", noise},
                 {"0.arrow", arrow_message("") + std::string(4, '\0')},
                 {"pack-1.idx", "\xfftOc" + noise},
                 {"0.idx", ""},
                 {"done.parquet", ""},
                 {"fixture.tar", sample_lfs_pointer()},
                 {"a.onnx", noise},
                 {"state.json", R"({"error": "none")"},
                 {"dataset_dict.json", R"({"splits": {"a": 1}})"}}) {
    const ContainerCheck check = check_data(name, content);
    EXPECT_NE(check.soundness, kDamaged) << name << " " << check.why;
    EXPECT_EQ(check.needed_files, NeededFiles()) << name;
  }
}

TEST(DataFiles, ThatAreNamedLikeShardsMustHoldData) {
  for (const char* name : {"train.parquet", "shard-01.tar", "data.arrow"}) {
    for (const std::string& content : {std::string(), sample_lfs_pointer(), std::string("<html>")})
      EXPECT_EQ(soundness_of(name, content), kDamaged) << name << content;
  }
}

TEST(DataFiles, ATarThatIsCutInsideZerosIsNotTakenForClosed) {
  EXPECT_EQ(soundness_of("a.tar", tar_member(std::string(9000, '\0')).substr(0, 4096)), kDamaged);
}

TEST(DataFiles, ThatHaveZerosInPlaceOfTheirStartOrEndAreDamaged) {
  std::string tar;
  for (int i = 0; i < 20; ++i) tar += tar_member(std::string(3000, 'x'));
  for (const auto& [name, content] :
       TextPairs{{"a.tar", tar + tar_end()}, {"a.parquet", sample_table("PAR1", 70'000)}}) {
    for (const std::size_t written : {0U, 20'000U, 50'000U}) {
      const std::string reserved =
          content.substr(0, written).append(content.size() - written, '\0');
      EXPECT_EQ(soundness_of(name, reserved), kDamaged) << name << written;
    }
  }
}

// Bytes that repeat one unit, so that a file past a limit takes no memory.
class RepeatedBytes : public Bytes {
 public:
  RepeatedBytes(std::string unit, std::uint64_t count) : unit_(std::move(unit)), count_(count) {}
  std::uint64_t size() const override { return unit_.size() * count_; }
  std::string read(std::uint64_t offset, std::size_t count) const override {
    std::string text = unit_.substr(offset % unit_.size());
    while (text.size() < count) text += unit_;
    return text.substr(0, std::min<std::uint64_t>(count, size() - std::min(offset, size())));
  }

 private:
  const std::string unit_;
  const std::uint64_t count_;
};

TEST(DataFiles, PastALimitAreNotCheckedAndTheReasonNamesIt) {
  const auto expect_limit = [](const std::string& name, const Bytes& bytes, const char* limit) {
    const ContainerCheck check = check_container(name, bytes);
    EXPECT_EQ(check.soundness, kUnknown) << name;
    EXPECT_THAT(check.why, testing::HasSubstr(limit)) << name;
  };
  std::string graph;
  for (int i = 0; i <= 1 << 16; ++i)
    graph += proto_field(5, external_tensor({{"location", std::to_string(i)}}));
  expect_limit("a.onnx", MemoryBytes(sample_onnx(graph)), "65536 external files");
  expect_limit("dataset_dict.json", RepeatedBytes(R"({"splits": )", 1 << 30), "16777216 bytes");
  if (!is_long_form()) return;
  expect_limit("a.onnx", RepeatedBytes("\x08\x01", 1 << 30), "16777216 fields");
  expect_limit("a.tar", RepeatedBytes(tar_member(""), 1 << 30), "1048576 members");
  expect_limit("a.arrow", RepeatedBytes(arrow_message(""), 1 << 30), "1048576 messages");
}

TEST(DataFiles, AnIndexSaysHowLongItsTokensAre) {
  for (const std::string& index : {sample_token_index({3, 4}), sample_token_index({3, 4}) + "mm",
                                   sample_token_index({3, 4}, false)})
    EXPECT_EQ(check_data("a.b.idx", index).needed_files, (NeededFiles{{"a.b.bin", 14}}));
  EXPECT_EQ(soundness_of("a.idx", sample_token_index({})), kSound);
}

TEST(DataFiles, AnOnnxModelListsItsExternalDataAtAnyDepth) {
  const auto at = [](const std::string& location, const std::string& offset) {
    return proto_field(
        5, external_tensor({{"location", location}, {"offset", offset}, {"length", "8"}}));
  };
  const auto in_branch = [](const std::string& graph) {
    return proto_field(1, proto_field(5, proto_field(6, graph)));
  };
  const std::string model =
      sample_onnx(at("./w", "64") + at("w", "0") + at("../out", "0") + in_branch(at("sub/v", "2")));

  EXPECT_EQ(check_data("a.onnx", model).needed_files, (NeededFiles{{"sub/v", 10}, {"w", 72}}));
  for (std::size_t length = 0; length < model.size(); ++length) {
    const bool ends_with_graph = length == model.size() - 4;
    ASSERT_EQ(soundness_of("a.onnx", model.substr(0, length)),
              ends_with_graph ? kUnknown : kDamaged);
  }
  std::string deep;
  for (int i = 0; i < 30; ++i) deep = in_branch(deep);
  EXPECT_THAT(check_data("a.onnx", sample_onnx(deep)).why, testing::HasSubstr("64 levels"));
}

}  // namespace
}  // namespace stage
