// A TensorFlow checkpoint goes by the prefix of its files, which is no file itself.

#include <gtest/gtest.h>

#include "support/containers.h"
#include "support/sandbox.h"

namespace stage {
namespace {

class Prefix : public ::testing::Test {
 protected:
  Prefix() {
    put_tree(site_ / "scratch/ft", {{"ckpt-1.index", sample_bundle_index({{"kernel", 0, 0, 4}})},
                                    {"ckpt-1.data-00000-of-00001", "data"}});
  }

  std::string printed_by(const std::vector<std::string>& arguments) {
    const CommandResult result = site_.run(arguments);
    EXPECT_EQ(result.exit_code, 0) << result.err;
    return result.out.substr(0, result.out.find('\n'));
  }

  Sandbox site_;
};

TEST_F(Prefix, OfAPromotedSaveIsVerifiedAndPulledBack) {
  const std::string promoted = printed_by({"promote", "scratch:ft/ckpt-1"});
  EXPECT_EQ(promoted, site_ / "work/checkpoints/ft/ckpt-1/ckpt-1");
  erase_tree(site_ / "scratch/ft");

  EXPECT_EQ(site_.run({"verify", promoted}).exit_code, 0);
  EXPECT_EQ(printed_by({"latest", promoted}), promoted);
  const std::string pulled = printed_by({"pull", promoted});
  EXPECT_EQ(pulled, site_ / "fast/pretrained_models/ckpt-1/ckpt-1");
  EXPECT_EQ(get_file(pulled + ".data-00000-of-00001"), "data");
}

TEST_F(Prefix, InARunIsPulledOnlyIfItIsWhole) {
  const std::string pulled = printed_by({"pull", "scratch:ft/ckpt-1"});
  EXPECT_EQ(get_file(pulled + ".data-00000-of-00001"), "data");

  put_file(site_ / "scratch/ft/ckpt-1.data-00000-of-00001", "dat");
  EXPECT_EQ(site_.run({"pull", "scratch:ft/ckpt-1"}).exit_code, 4);
  EXPECT_EQ(site_.run({"pull", "scratch:ft/ckpt-2"}).exit_code, 3);
}

}  // namespace
}  // namespace stage
