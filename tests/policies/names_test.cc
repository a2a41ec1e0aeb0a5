#include <gmock/gmock.h>

#include <random>

#include "policies/name_keys.h"
#include "policies/name_words.h"
#include "policies/numbered_parts.h"

namespace stage {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

using Names = std::vector<std::string>;

// Each name was saved at that hour.
NameKeys keys_at_hours(const Names& names, const std::vector<int>& hours) {
  std::vector<ParsedName> parsed;
  for (const std::string& name : names) {
    parsed.push_back(parse_name(name));
    EXPECT_EQ(parsed.back().shape, parsed.front().shape) << name;
  }
  return keys_of(parsed, [&](std::size_t i) { return Time(std::chrono::hours(hours.at(i))); });
}

// "EPOCH/STEP" or "STEP" for each name.
Names keys_in(const Names& names, const std::vector<int>& hours = {0, 1, 2, 3}) {
  Names texts;
  for (const Key& key : keys_at_hours(names, hours).keys)
    texts.push_back((key.epoch ? std::to_string(*key.epoch) + "/" : "") +
                    std::to_string(*key.step));
  return texts;
}

Names gaps_in(const Names& paths) {
  Names gaps;
  for (const MissingPart& part : missing_parts(paths))
    gaps.push_back(part.path + (part.is_of_model ? "" : " (data)"));
  return gaps;
}

TEST(Names, ALabelGivesTheKey) {
  for (const auto& [name, key] : std::vector<std::pair<std::string, std::string>>{
           {"ckpt_epoch2_step300.pt", "2/300"},
           {"step300-epoch2.pt", "2/300"},
           {"ep2-ba300-rank7.pt", "2/300"},
           {"G_e2_s300.pth", "2/300"},
           {"gpt--val_loss=2.10-step=300-consumed_samples=2400.0.ckpt", "300"},
           {"epoch=2-val_loss=nan.ckpt", "2"},
           {"opt125m_300.pt", "300"},
           {"llama-3.1-8b-lr1e-4-seed7-iter_0000300", "300"},
           {"bestEpoch2.pth", "2"},
           {"model_step_30k.pt", "30000"},
           {"rl_model_300_steps.zip", "300"},
           {"opt000300.pt", "300"},
           {"epoch.268.opt.pt", "268"},
           {"weights.02-0.35.keras", "2"},
           {"checkpoint_2_3000.pt", "2/3000"},
           {"tmp-checkpoint-300", "300"},
           {"model_300.pt.tmp", "300"}}) {
    EXPECT_THAT(keys_in({name}), ElementsAre(key)) << name;
  }
}

TEST(Names, RanksFoldsSeedsAndSizesAreNoKey) {
  for (const char* name :
       {"model_world_size_4_rank_3.pt", "model-00002-of-00039.safetensors", "consolidated.03.pth",
        "model_fold3.pt", "seed_42.pt", "resnet50.pth", "llama-7b.pt", "mp_rank_01_002",
        "lora_rank_16.safetensors", "checkpoint-99999999999999999999"}) {
    EXPECT_THAT(keys_in({name}), IsEmpty()) << name;
  }
}

TEST(Names, OfTwoBareNumbersTheOneThatChangesBetweenCheckpointsIsTheKey) {
  EXPECT_THAT(keys_in({"m_0_1.pt", "m_0_2.pt", "m_1_1.pt", "m_1_2.pt"}, {0, 0, 1, 1}),
              ElementsAre("0", "0", "1", "1"));
  EXPECT_THAT(keys_in({"m_0_1.pt", "m_0_2.pt", "m_1_1.pt", "m_1_2.pt"}, {0, 1, 0, 1}),
              ElementsAre("1", "2", "1", "2"));
  EXPECT_THAT(keys_in({"resnet_50_1.pt", "resnet_50_2.pt"}), ElementsAre("1", "2"));
  EXPECT_THAT(keys_in({"c_1_100.pt", "c_1_200.pt", "c_2_100.pt"}),
              ElementsAre("1/100", "1/200", "2/100"));
}

TEST(Names, ABareNumberBesideTheKeyTellsTrainingsApartUnlessItIsADate) {
  EXPECT_THAT(keys_at_hours({"m_0_epoch3.pt", "m_1_epoch7.pt"}, {0, 1}).trainings,
              ElementsAre("0 ", "1 "));
  EXPECT_THAT(keys_at_hours({"step1_20260101.pt", "step2_20260102.pt"}, {0, 1}).trainings,
              IsEmpty());
  EXPECT_NE(series_name_of("m_epoch3_fold0.pt"), series_name_of("m_epoch3_fold1.pt"));
  EXPECT_EQ(series_name_of("checkpoint1.pt"), series_name_of("checkpoint_1_1000.pt"));
}

TEST(Names, ARoleGoesByAllTheFoldersAndNotByAModelsName) {
  for (const char* path : {"optim_100.pt", "epoch.3.opt.pt", "solver/adam.pt", "optimizer/a.distcp",
                           "zero_pp_rank_0_mp_rank_00_optim_states.pt"})
    EXPECT_EQ(role_of(path), FileRole::kOptimizer) << path;
  for (const char* path : {"rng_state_1.pth", "meta_100.json", "1000.state", "trainer_state.json"})
    EXPECT_EQ(role_of(path), FileRole::kOtherState) << path;
  for (const char* path : {"opt125m_100.pt", "opt-1.3b.pt", "resnet_adam_3.pt", "config.json",
                           "model_optim_rng.pt", "mp_rank_00_model_states.pt", "state_dict.pt"})
    EXPECT_EQ(role_of(path), FileRole::kWeights) << path;
}

TEST(Names, ASeriesWithAGapNamesWhatIsMissing) {
  EXPECT_THAT(gaps_in({"a/m-00001-of-00003.gguf", "a/m-00003-of-00003.gguf"}),
              ElementsAre("a/m-00002-of-00003.gguf"));
  EXPECT_THAT(gaps_in({"optim_world_size_3_rank_1.pt"}),
              ElementsAre("optim_world_size_3_rank_0.pt", "optim_world_size_3_rank_2.pt"));
  EXPECT_THAT(gaps_in({"consolidated.00.pth", "consolidated.02.pth"}),
              ElementsAre("consolidated.01.pth"));
  EXPECT_THAT(gaps_in({"train-00000-of-00002.parquet"}),
              ElementsAre("train-00001-of-00002.parquet (data)"));
}

TEST(Names, AModelWhoseNameBeginsLikeACountOfPartsHasNoGap) {
  EXPECT_THAT(gaps_in({"of3_step100.pt"}), IsEmpty());
  EXPECT_THAT(gaps_in({"model_of3_rank0.pt"}), IsEmpty());
}

TEST(Names, SeriesThatAreWholeHaveNoGap) {
  for (const Names& paths :
       {Names{"model-00000-of-00001.safetensors", "model-00001-of-00001.safetensors"},
        Names{"adapter_rank_4.pt", "adapter_rank_16.pt"},
        Names{"layer_01-model_states.pt", "layer_03-model_states.pt"},
        Names{"head/model_weight_pp-rank-1-of-2_tp-rank-0-of-1.safetensors"}}) {
    EXPECT_THAT(gaps_in(paths), IsEmpty()) << paths.front();
  }
  EXPECT_EQ(missing_parts({"model-1-of-999999999999.safetensors"}).size(), 4096U);
}

TEST(Names, NamesOfOneShapeHaveTheSameKindsOfNumbersWhateverTheyHold) {
  const Names parts{"step", "epoch", "rank", "-of-",  "_",    "-",    ".",
                    "=",    "k",     "e",    "nan",   "loss", "fold", "tmp",
                    ".pt",  "0",     "7",    "00042", "1.5",  "=-",   "999999999999999999"};
  std::mt19937 random(::testing::UnitTest::GetInstance()->random_seed());
  std::map<std::string, std::vector<NumberKind>> kinds_by_shape;
  for (int round = 0; round < 50'000; ++round) {
    std::string name;
    for (std::size_t count = 1 + random() % 7; count > 0; --count)
      name += parts[random() % parts.size()];
    const ParsedName parsed = parse_name(name);
    std::vector<NumberKind> kinds;
    std::size_t end = 0;
    for (const NameNumber& number : parsed.numbers) {
      ASSERT_TRUE(number.start >= end && number.size > 0) << name;
      end = number.start + number.size;
      kinds.push_back(number.kind);
    }
    ASSERT_LE(end, parsed.finished.size()) << name;
    ASSERT_EQ(kinds_by_shape.emplace(parsed.shape, kinds).first->second, kinds) << name;
    missing_parts({name});
  }
}

}  // namespace
}  // namespace stage
