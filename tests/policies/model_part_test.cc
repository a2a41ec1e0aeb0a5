#include "policies/model_part.h"

#include <gmock/gmock.h>

namespace stage {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> model_files_among(const std::vector<std::string>& files) {
  std::vector<std::string> paths;
  for (const SavedState& state : find_saved_states(files, std::nullopt))
    paths.push_back(state.path);
  return paths;
}

TEST(ModelPart, IsFoundInWhatTheTrainersSave) {
  const KeyPath moment{"optimizer", "state", "fc.weight", "exp_avg"};
  EXPECT_THAT(model_keys({{"model", "fc.weight"}, moment, {"loss"}}), ElementsAre("model"));
  EXPECT_THAT(model_keys({{"app", "model", "w"}, {"app", "optim", "state", "w", "step"}}),
              ElementsAre("app.model"));
  EXPECT_THAT(model_keys({{"layers.0.weight"}, moment, {"train_state", "step"}}), ElementsAre("."));
  EXPECT_THAT(
      model_keys({{"state_dict", "fc.bias"},
                  {"optimizer_states", "0", "state", "0", "step"},
                  {"callbacks", "ModelCheckpoint{'monitor': 'val.loss'}", "best_model_score"}}),
      ElementsAre("state_dict"));
}

TEST(ModelPart, IsUnclearIfSeveralPartsLookLikeOne) {
  EXPECT_THAT(model_keys({{"G", "fc.weight"}, {"D", "fc.weight"}}), ElementsAre("D", "G"));
  EXPECT_THAT(model_keys({{"model", "w"}, {"model", "head", "w"}}),
              ElementsAre("model", "model.head"));
  EXPECT_THAT(model_keys({{"optimizer", "state", "0", "exp_avg"}}), ElementsAre());
}

TEST(ModelPart, OnlyAKeyIsTakenOffANameAndNeverTheNamesOwnBeginning) {
  EXPECT_EQ(name_in_part({"model", "model.norm.weight"}, "model", false), "model.norm.weight");
  EXPECT_EQ(name_in_part({"model.norm.weight"}, ".", false), "model.norm.weight");
  EXPECT_EQ(name_in_part({"optimizer.state.norm.weight"}, ".", false), std::nullopt);
  EXPECT_EQ(name_in_part({"model", "head", "w"}, "model", true), "head.w");
  EXPECT_EQ(name_in_part({"model_ema", "w"}, "model", true), std::nullopt);
}

TEST(ModelPart, ShardedStateComesBeforeOtherFiles) {
  EXPECT_THAT(model_files_among(
                  {"optimizer_0/.metadata", "pytorch_model_fsdp_0/.metadata", "rng_state_0.pth"}),
              ElementsAre("pytorch_model_fsdp_0"));
  EXPECT_THAT(model_files_among({"global_step4/mp_rank_00_model_states.pt", "model.safetensors"}),
              ElementsAre("global_step4"));
  EXPECT_THAT(model_files_among({".metadata", "meta.pt"}), ElementsAre(""));
  EXPECT_THAT(model_files_among({"model_and_optim/.metadata", "train/rank0.pt"}),
              ElementsAre("model_and_optim"));
  EXPECT_THAT(
      model_files_among({"model-00001-of-00002.safetensors", "model.safetensors.index.json"}),
      ElementsAre("model.safetensors.index.json"));
  EXPECT_THAT(model_files_among({"adapter_model.safetensors", "optimizer.pt", "scheduler.pt",
                                 "training_args.bin"}),
              ElementsAre());
}

}  // namespace
}  // namespace stage
