// What makes a checkpoint, and what its neighbors show, for a trainer without a layout.

#include "core/layouts/fixture.h"

namespace stage::sample {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

class GeneralRuleTest : public LayoutsTest {
 protected:
  std::vector<std::string> members(const std::string& path) const {
    return checkpoint_at(path).value().members;
  }

  void write_at(std::chrono::seconds time, const Files& files) {
    write(files);
    for (const auto& file : files) view_.touch(at(file.first), time);
  }

  static Files with_ranks(int ranks) {
    Files files = torch_files({"net.pt"});
    for (int rank = 0; rank < ranks; ++rank)
      files["optim_rank" + std::to_string(rank) + ".pt"] = torch();
    return files;
  }
};

TEST_F(GeneralRuleTest, ACheckpointIsAllThatCarriesItsKeyButResults) {
  write(torch_files({"G_100.pth", "D_100.pth", "optim_100_rank0.pt", "optim_100_rank1.pt",
                     "dataloader/state_100.pt", "samples_100.pt"}) +
        Files{{"meta_100.json", "{}"},
              {"eval_100.json", "{}"},
              {"100.png", "x"},
              {"log_100.txt", "x"}});
  EXPECT_THAT(checkpoints(), ElementsAre("G_100.pth@100"));
  EXPECT_THAT(
      members("G_100.pth"),
      UnorderedElementsAre("G_100.pth", "D_100.pth", "optim_100_rank0.pt", "optim_100_rank1.pt",
                           "meta_100.json", "dataloader/state_100.pt"));
}

TEST_F(GeneralRuleTest, AnotherRunInASubfolderAndACopyAreNoMembers) {
  const Files pair = torch_files({"model_100.pt", "optim_100.pt"});
  write(pair + "ablation" / pair + "backup" / torch_files({"model_100.pt"}));
  EXPECT_THAT(members("model_100.pt"), ElementsAre("model_100.pt", "optim_100.pt"));
  start_with("checkpoint-100" / trainer(100) + "checkpoint-100-merged" / model() +
             "keep" / ("checkpoint-100" / trainer(100)));
  EXPECT_THAT(members("checkpoint-100"), ElementsAre("checkpoint-100"));
  EXPECT_EQ(run().ambiguity, std::nullopt);
}

TEST_F(GeneralRuleTest, TwoModelsThatWereTrainedInTurnAreTwoRuns) {
  for (const int epoch : {1, 2}) {
    const std::string end = "_epoch" + std::to_string(epoch) + ".pt";
    write_at(epoch * 1h, torch_files({"resnet" + end}));
    write_at(epoch * 1h + 5h, torch_files({"vit" + end}));
  }
  EXPECT_THAT(run().ambiguity, Optional(HasSubstr("named differently")));
}

TEST_F(GeneralRuleTest, TwoModelsWithOptimizersOfTheirOwnAreTwoRunsAtAnyTime) {
  const std::string whole = torch({{"optimizer", py::dict({})}});
  write({{"resnet_epoch1.pt", whole}, {"vit_epoch1.pt", whole}});
  EXPECT_NE(run().ambiguity, std::nullopt);
  start_with(torch_files({"model_0.1_epoch12.pt", "model_0.01_epoch20.pt"}));
  EXPECT_NE(run().ambiguity, std::nullopt);
}

TEST_F(GeneralRuleTest, ACopyMadeByHandAndAnEvaluationAreNotMissedInLaterSaves) {
  write(torch_files({"model_step1.pt", "model_step1_keep.pt", "model_step2.pt",
                     "attention_maps_step1.pt"}) +
        Files{{"fid_step1.json", "{}"}});
  EXPECT_THAT(members("model_step1.pt"), ElementsAre("model_step1.pt"));
  EXPECT_EQ(verdict("model_step2.pt"), "complete");
}

TEST_F(GeneralRuleTest, FilesThatAreAllCalledLatestAreOneCheckpoint) {
  write(torch_files({"G_latest.pth", "D_latest.pth"}));
  EXPECT_THAT(members("D_latest.pth"), ElementsAre("G_latest.pth", "D_latest.pth"));
  EXPECT_EQ(verdict("G_latest.pth"), "complete");
  view_.touch(at("G_latest.pth"), 1h);
  EXPECT_THAT(verdict("G_latest.pth"), StartsWith("unknown: G_latest.pth is newer"));
}

TEST_F(GeneralRuleTest, TheLastCheckpointNeedsAsManyRanksAsTheNumberedOnes) {
  write(torch_files({"step1_rank0.pt", "step1_rank1.pt", "last_rank0.pt"}));
  EXPECT_THAT(verdict("last_rank0.pt"), HasSubstr("fewer ranks"));
  write(torch_files({"last_rank1.pt"}));
  EXPECT_EQ(verdict("last_rank0.pt"), "complete");
}

TEST_F(GeneralRuleTest, OutputsInAFolderOfResultsAreNoCheckpointsButAModelThereIs) {
  write("predictions" / torch_files({"epoch_1.pt", "epoch_2.pt"}) +
        Files{{"results/epoch_1.pt", sample_torch_zip(state_dict())}});
  EXPECT_THAT(checkpoints("predictions"), IsEmpty());
  EXPECT_THAT(checkpoints("results"), ElementsAre("epoch_1.pt@1"));
}

TEST_F(GeneralRuleTest, GradientsAreNoCheckpointsThoughTheyHaveTheNamesOfTheWeights) {
  const std::string gradients = sample_torch_zip(state_dict());
  write({{"grads/step_1.pt", gradients}, {"dumps/grads_step1.pt", gradients}});
  EXPECT_THAT(checkpoints("grads"), IsEmpty());
  EXPECT_THAT(checkpoints("dumps"), IsEmpty());
}

TEST_F(GeneralRuleTest, AMetricInANameNeedsNoEqualsSign) {
  const std::string name = "ep002-loss0.700-val_loss_0.210.pth";
  write(torch_files({name}));
  EXPECT_EQ(inspect(name).metrics,
            (std::map<std::string, double>{{"loss", 0.7}, {"val_loss", 0.21}}));
}

TEST_F(GeneralRuleTest, ACriticsPointerKeepsTheActorsCheckpointOfThatStep) {
  write("_actor" / tagged("global_step30", deepspeed(2)) +
        "_critic" / tagged("global_step20", deepspeed(2)));
  EXPECT_THAT(run("_actor").pointed_at, ElementsAre("global_step30", "global_step20"));
}

TEST_F(GeneralRuleTest, EachRanksFolderHoldsAPart) {
  write("rank_0" / torch_files({"step1.pt", "step2.pt"}) + "rank_1" / torch_files({"step1.pt"}));
  EXPECT_THAT(checkpoints(), ElementsAre("step1.pt@1", "step2.pt@2"));
  EXPECT_THAT(members("rank_1/step1.pt"), ElementsAre("rank_0/step1.pt", "rank_1/step1.pt"));
  EXPECT_EQ(verdict("rank_0/step1.pt"), "complete");
  EXPECT_THAT(verdict("rank_0/step2.pt"),
              StartsWith("unknown: rank_0/step2.pt has no file like rank_1"));
  EXPECT_TRUE(layouts().is_part_of_run_above(at("rank_1")));
}

TEST_F(GeneralRuleTest, NumberedJobsAndDumpsOfTensorsAreNoCheckpoints) {
  const Files job = torch_files({"model_step10.pt", "optim_step10.pt"});
  for (const Files& files :
       {"4711" / job + "4712" / job, "0" / ("out" / job) + "1" / ("out" / job),
        "step_1" / torch_files({"attention.pt"}) + "step_2" / torch_files({"attention.pt"}),
        "lora-steps-100" / ("checkpoint-50" / trainer(50) + model())}) {
    start_with(files);
    EXPECT_THAT(checkpoints(), IsEmpty()) << files.begin()->first;
  }
}

TEST_F(GeneralRuleTest, TwoKilledSavesInARowDoNotVouchForEachOther) {
  write("step1" / with_ranks(2) + "step2" / with_ranks(0) + "step3" / with_ranks(0));
  EXPECT_EQ(verdict("step1"), "complete");
  EXPECT_EQ(verdict("step3"), "unknown: optim_rank0.pt is missing, though step1 has one");
  EXPECT_TRUE(inspect("step3").is_weights_alone());
}

TEST_F(GeneralRuleTest, FewerRanksNeedAStatedWorldSizeOrLargerShards) {
  const auto state = [](int ranks) {
    return Files{{"meta.json", "{\"world_size\": " + std::to_string(ranks) + "}"}};
  };
  write("step1" / (with_ranks(4) + state(4)) + "step2" / (with_ranks(2) + state(4)));
  EXPECT_THAT(verdict("step2"), StartsWith("unknown: optim_rank2.pt is missing"));
  write("step2" / state(2));
  EXPECT_EQ(verdict("step2"), "complete");

  const std::string twice = torch({{"pad", py::text(std::string(torch().size(), 'x'))}});
  start_with("step1" / with_ranks(4) +
             "step2" /
                 (with_ranks(0) + Files{{"optim_rank0.pt", twice}, {"optim_rank1.pt", twice}}));
  EXPECT_EQ(verdict("step2"), "complete");
}

TEST_F(GeneralRuleTest, TheThirdCheckpointInARowWithFewerRanksShowsThatTheRunWentOn) {
  write("step1" / with_ranks(4) + "step2" / with_ranks(2) + "step3" / with_ranks(2) +
        "step4" / with_ranks(2));
  EXPECT_THAT(verdict("step3"), StartsWith("unknown"));
  EXPECT_EQ(verdict("step4"), "complete");
}

TEST_F(GeneralRuleTest, AFirstSaveIsHeldToItsStatedWorldSize) {
  write("step1" / (with_ranks(2) + Files{{"meta.json", R"({"world_size": 4})"}}));
  EXPECT_THAT(verdict("step1"), HasSubstr("fewer than 4 ranks"));
}

TEST_F(GeneralRuleTest, FilesThatWereAddedLaterDoNotCount) {
  write("step1" / with_ranks(1) + "step2" / with_ranks(1));
  write_at(5h, "step1" / torch_files({"quantized.pt"}));
  EXPECT_EQ(verdict("step1"), "complete");
  EXPECT_EQ(verdict("step2"), "complete");
  write_at(6h, {{"step2/export.pt", "PK"}});
  EXPECT_EQ(verdict("step2"), "complete");
  EXPECT_THAT(inspect("step2").warnings, ElementsAre(HasSubstr("added later")));
}

TEST_F(GeneralRuleTest, LateWeightsAreDoubtedUnlessTheNeighborsAreLateToo) {
  write("step1" / with_ranks(1) + "step2" / with_ranks(1));
  view_.touch(at("step2/net.pt"), 3h);
  EXPECT_THAT(verdict("step2"), StartsWith("unknown: net.pt is newer than the rest"));
  EXPECT_TRUE(layouts().inspect(*checkpoint_at("step2"), LateWeights::kTrust).resumable);
  view_.touch(at("step1/net.pt"), 2h);
  EXPECT_EQ(verdict("step2"), "complete");
}

TEST_F(GeneralRuleTest, EachNumberedFileIsJudgedByItself) {
  const std::string whole = torch({{"model", py::dict({})}, {"optimizer", py::dict({})}});
  write({{"checkpoint-9.pt", whole},
         {"checkpoint-10.pt", whole},
         {"checkpoint-11.pt", whole.substr(0, whole.size() - 30)}});
  EXPECT_THAT(checkpoints(),
              ElementsAre("checkpoint-10.pt@10", "checkpoint-11.pt@11", "checkpoint-9.pt@9"));
  EXPECT_TRUE(inspect("checkpoint-10.pt").resumable);
  EXPECT_THAT(verdict("checkpoint-11.pt"), StartsWith("writing"));
}

TEST_F(GeneralRuleTest, TheNameOfAModelMayBeginLikeACountOfParts) {
  write(torch_files({"of3_step100.pt"}));
  EXPECT_EQ(verdict("of3_step100.pt"), "complete");
}

TEST_F(GeneralRuleTest, AFormatWithoutAReaderIsJudgedByItsLength) {
  const std::string state(10'000, '\x83');
  write({{"checkpoint_1.msgpack", state},
         {"checkpoint_2.msgpack", state},
         {"checkpoint_3.msgpack", state.substr(5'000)}});
  EXPECT_EQ(verdict("checkpoint_2.msgpack"), "complete");
  EXPECT_THAT(verdict("checkpoint_3.msgpack"), StartsWith("unknown"));
}

TEST_F(GeneralRuleTest, StateThatIsSavedOverBelongsToTheSaveThatWasWrittenWithIt) {
  write_at(1h, "epoch_0" / model() +
                   Files{{"recipe_state/recipe_state.pt", torch({{"optimizer", py::dict({})}})}});
  write_at(2h, "epoch_1" / model());
  EXPECT_TRUE(inspect("epoch_0").resumable);
  EXPECT_THAT(inspect("epoch_0").side_members, ElementsAre("recipe_state"));
  EXPECT_THAT(members("epoch_0"), ElementsAre("epoch_0"));
  EXPECT_EQ(verdict("epoch_1"), "complete");
  EXPECT_FALSE(inspect("epoch_1").resumable);
}

TEST_F(GeneralRuleTest, TheFinalModelAtTheTopIsItsOwnFilesAlone) {
  write("checkpoint-100" / trainer(100) + model() + arguments() + trainer_state(137) +
        Files{{"tokenizer.json", "{}"},
              {".env", "x"},
              {"train.log", "x"},
              {"wandb_config.json", "{}"}});
  const FolderScan found = run();
  const auto final = std::ranges::find(found.saves, true, &FoundCheckpoint::is_final);
  ASSERT_NE(final, found.saves.end());
  EXPECT_THAT(final->members, ElementsAre("model.safetensors", "config.json", "tokenizer.json"));
  view_.touch(at("checkpoint-100/trainer_state.json"), 1h);
  EXPECT_THAT(checkpoints(), ElementsAre("checkpoint-100@100"));
}

TEST_F(GeneralRuleTest, AFinalModelMayBeAFolderOrAFile) {
  const Files series = torch_files({"ckpt_100.pt", "ckpt_200.pt"});
  for (const Files& result : {"final" / model(), "checkpoint-final" / trainer(237),
                              torch_files({"model_final.pt"}), torch_files({"model.pt"})}) {
    start_with(series + result);
    EXPECT_EQ(std::ranges::count(run().saves, true, &FoundCheckpoint::is_final), 1)
        << result.begin()->first;
    EXPECT_EQ(run().saves.size(), 3U);
  }
}

}  // namespace
}  // namespace stage::sample
