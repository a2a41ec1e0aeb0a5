// The ways of each trainer.

#include "core/layouts/fixture.h"

namespace stage::sample {
namespace {

using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::Pair;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

using TrainerTest = LayoutsTest;
constexpr const char* kCheckpoint = "checkpoint-100";

TEST_F(TrainerTest, IsWritingWithoutItsMarkerAndDamagedWithIt) {
  write(kCheckpoint / (trainer(100) - "trainer_state.json"));
  EXPECT_EQ(verdict(kCheckpoint), "writing: trainer_state.json is missing");
  EXPECT_FALSE(inspect(kCheckpoint).was_finished);
  write(kCheckpoint / Files{{"trainer_state.json", R"({"global_step": 1)"}});
  EXPECT_EQ(verdict(kCheckpoint), "writing: trainer_state.json is cut short or is not JSON");
  start_with(kCheckpoint / (trainer(100) - "optimizer.pt"));
  EXPECT_EQ(verdict(kCheckpoint), "damaged: optimizer.pt is missing");
  EXPECT_TRUE(inspect(kCheckpoint).was_finished);
}

TEST_F(TrainerTest, WeightsThatWereSavedOverAreDoubtedButLoad) {
  write(kCheckpoint / trainer(100));
  view_.touch(at("checkpoint-100/model.safetensors"), 10min);
  EXPECT_THAT(verdict(kCheckpoint),
              StartsWith("unknown: model.safetensors is newer than the rest"));
  EXPECT_TRUE(inspect(kCheckpoint).loadable);
  for (const char* name : {"training_args.bin", "optimizer.pt"})
    view_.touch(at(join(kCheckpoint, name)), 10min);
  EXPECT_THAT(verdict(kCheckpoint),
              StartsWith("unknown: model.safetensors is newer than the rest"));
}

TEST_F(TrainerTest, ASlowCopyWithoutTimesIsComplete) {
  write(kCheckpoint / trainer_with_deepspeed(model(), deepspeed(2)));
  view_.touch(at("checkpoint-100/model.safetensors"), 150s);
  EXPECT_THAT(verdict(kCheckpoint), StartsWith("unknown: model.safetensors is newer"));
  view_.touch(at("checkpoint-100/training_args.bin"), 50s);
  view_.touch(at("checkpoint-100/global_step100/mp_rank_00_model_states.pt"), 100s);
  EXPECT_EQ(verdict(kCheckpoint), "complete");
  view_.touch(at("checkpoint-100/config.json"), 5h);
  EXPECT_EQ(verdict(kCheckpoint), "complete");
}

TEST_F(TrainerTest, MayGoOnWithFewerRanks) {
  const Files two_ranks = trainer(100) - "rng_state.pth" + two_rng_states() + arguments(2);
  write("checkpoint-50" / (two_ranks + torch_files({"rng_state_2.pth"}) + arguments(3)) +
        kCheckpoint / two_ranks);
  EXPECT_EQ(verdict(kCheckpoint), "complete");
}

TEST_F(TrainerTest, WhatNoneOfItsCheckpointsHasIsNoDamage) {
  const Files files = trainer(100) - "scheduler.pt";
  write("checkpoint-50" / files + kCheckpoint / files);
  EXPECT_EQ(verdict(kCheckpoint), "unknown: scheduler.pt is missing");
}

TEST_F(TrainerTest, AFirstSaveIsWritingAtEveryStage) {
  for (const Files& files :
       {Files{{"config.json", "{}"}}, Files{{".tmpAb12Cd", "x"}}, Files{{"README.md", "x"}},
        model(), adapter(), model() + arguments(), "pytorch_model_fsdp_0" / dcp(false)}) {
    start_with(kCheckpoint / files);
    EXPECT_EQ(verdict(kCheckpoint), "writing: trainer_state.json is missing")
        << files.begin()->first;
  }
}

TEST_F(TrainerTest, AScriptMayUseItsNamesForModelsOrForAccelerate) {
  write(kCheckpoint / model() + "checkpoint-200" / model());
  EXPECT_EQ(verdict(kCheckpoint), "complete");
  EXPECT_EQ(inspect(kCheckpoint).layout, "model");
  EXPECT_FALSE(inspect(kCheckpoint).is_never_resumable);
  start_with(kCheckpoint / accelerate());
  EXPECT_EQ(inspect(kCheckpoint).layout, "accelerate");
}

TEST_F(TrainerTest, StagingNamesAndTheSentinelMeanUnfinished) {
  write("tmp-checkpoint-200" / trainer(200) + "tmp-checkpoint-x7k2" / trainer(300) +
        kCheckpoint / (trainer(100) + Files{{"checkpoint-is-incomplete.txt", "x"}}));
  EXPECT_THAT(checkpoints(),
              ElementsAre("checkpoint-100@100", "tmp-checkpoint-200@200", "tmp-checkpoint-x7k2"));
  EXPECT_EQ(verdict("tmp-checkpoint-200"),
            "writing: tmp-checkpoint-200 still has a temporary name");
  EXPECT_THAT(verdict("tmp-checkpoint-x7k2"), StartsWith("writing"));
  EXPECT_EQ(verdict(kCheckpoint),
            "writing: checkpoint-is-incomplete.txt marks the checkpoint as unfinished");
}

TEST_F(TrainerTest, ReadsTheMetricsOfItsOwnStepAndTheBestByBaseName) {
  write(kCheckpoint /
        (trainer(100) +
         arguments(1, {{"metric_for_best_model", py::text("wer")},
                       {"greater_is_better", py::boolean(false)}}) +
         trainer_state(
             100, R"(, "best_metric": Infinity, "best_model_checkpoint": "../old/checkpoint-50/",
                   "log_history": [{"step": 50, "eval_wer": 0.1}, 7, {"step": 100, "loss": 2},
                     {"step": 100, "eval_wer": 0.5, "eval_loss": NaN, "eval_runtime": 3, "eval_note": "x"}])")));
  const Inspection inspection = inspect(kCheckpoint);
  EXPECT_TRUE(inspection.resumable);
  EXPECT_THAT(inspection.metrics,
              ElementsAre(Pair("eval_loss", ::testing::IsNan()), Pair("eval_wer", 0.5)));
  EXPECT_EQ(inspection.metric, "eval_wer");
  EXPECT_EQ(inspection.mode, MetricMode::kMin);
  EXPECT_EQ(inspection.best, "checkpoint-50");
}

TEST_F(TrainerTest, TakesAStateOfUnexpectedTypes) {
  write(kCheckpoint /
        (trainer(100) +
         Files{{"trainer_state.json",
                R"({"global_step": "x", "log_history": 5, "best_model_checkpoint": []})"}}));
  EXPECT_EQ(verdict(kCheckpoint), "complete");
  write(kCheckpoint / Files{{"trainer_state.json", "[]"}});
  EXPECT_EQ(verdict(kCheckpoint), "unknown: trainer_state.json is not a JSON object");
}

TEST_F(TrainerTest, KnowsHowManyRanksThereWere) {
  write(kCheckpoint /
        (trainer(100) - "rng_state.pth" + two_rng_states() + arguments(2'000'000'000)));
  EXPECT_EQ(verdict(kCheckpoint), "damaged: rng_state_2.pth is missing");
}

TEST_F(TrainerTest, APlainModuleNeedsNoConfiguration) {
  write(kCheckpoint / (trainer(100) - "config.json"));
  EXPECT_EQ(verdict(kCheckpoint), "complete");
  write(kCheckpoint / Files{{"generation_config.json", "{}"}});
  EXPECT_EQ(verdict(kCheckpoint), "damaged: config.json is missing");
}

TEST_F(TrainerTest, APublishedModelWithSomeTrainingStateIsNotBroken) {
  write(trainer(100) - "optimizer.pt");
  EXPECT_EQ(verdict(""), "unknown: optimizer.pt is missing");
  write({{"model.safetensors", ""}});
  EXPECT_EQ(verdict(""), "damaged: model.safetensors is empty");
}

TEST_F(TrainerTest, SaysWhatLiesBeyondTheWeights) {
  write(kCheckpoint / (trainer(100, adapter()) + torch_files({"scaler.pt"})));
  EXPECT_THAT(inspect(kCheckpoint).beyond_weights,
              UnorderedElementsAre("checkpoint-100/optimizer.pt", "checkpoint-100/scheduler.pt",
                                   "checkpoint-100/scaler.pt", "checkpoint-100/rng_state.pth"));
  EXPECT_EQ(inspect(kCheckpoint).base_model, "/fast/llama");
  start_with(kCheckpoint / trainer_with_deepspeed(model(), deepspeed(3, true)));
  EXPECT_EQ(inspect(kCheckpoint).why_inseparable, std::nullopt);
  EXPECT_THAT(inspect(kCheckpoint).beyond_weights, Contains("checkpoint-100/global_step100"));
}

TEST_F(TrainerTest, AnEmptyAdapterUnderZero3ResumesButDoesNotLoad) {
  for (const bool gathers_weights : {false, true}) {
    start_with(kCheckpoint /
               trainer_with_deepspeed(empty_adapter(), deepspeed(3, gathers_weights)));
    const Inspection inspection = inspect(kCheckpoint);
    EXPECT_EQ(inspection.layout, "trainer+deepspeed+peft");
    EXPECT_TRUE(inspection.resumable);
    EXPECT_FALSE(inspection.loadable);
    EXPECT_THAT(inspection.why_inseparable,
                Optional(StartsWith("adapter_model.safetensors holds no tensors")));
  }
  start_with(kCheckpoint / trainer(100, empty_adapter()));
  EXPECT_EQ(verdict(kCheckpoint), "damaged: adapter_model.safetensors holds no tensors");
}

TEST_F(TrainerTest, AModelThatWasMergedIntoItLaterDoesNotCount) {
  write(kCheckpoint / trainer(100, adapter() + model()));
  view_.touch(at("checkpoint-100/model.safetensors"), 5h);
  EXPECT_EQ(verdict(kCheckpoint), "complete");
}

using ModelTest = LayoutsTest;

TEST_F(ModelTest, AShardMustHoldWhatTheIndexPutsThere) {
  write(sharded_model() + Files{{"model-00001-of-00002.safetensors", sample_safetensors({"a"})}});
  EXPECT_THAT(verdict(""),
              StartsWith("damaged: model-00001-of-00002.safetensors lacks the tensor b"));
  start_with(sharded_model() - "model.safetensors.index.json");
  EXPECT_EQ(verdict(""), "writing: model.safetensors.index.json is missing");
}

TEST_F(ModelTest, ADownloadMayLeaveOutOtherFormats) {
  write(sharded_model() + Files{{"pytorch_model.bin.index.json",
                                 sample_shard_index({{"a", "pytorch_model-00001-of-00001.bin"}})}});
  EXPECT_EQ(verdict(""), "complete");
  view_.remove(at("model-00001-of-00002.safetensors"));
  view_.remove(at("model-00002-of-00002.safetensors"));
  EXPECT_EQ(verdict(""), "damaged: model-00001-of-00002.safetensors is missing");
  write({{"consolidated.safetensors", sample_safetensors()}});
  EXPECT_THAT(verdict(""), StartsWith("unknown: model.safetensors.index.json"));
}

TEST_F(ModelTest, ATokenizerIsNoModelWithoutWeights) {
  write({{"config.json", "{}"}, {"tokenizer.json", "{}"}});
  EXPECT_EQ(verdict(""), "no checkpoint");
  write({{"generation_config.json", "{}"}});
  EXPECT_EQ(verdict(""), "writing: model.safetensors is missing");
}

TEST_F(ModelTest, ALongTokenizerIsJudgedByItsEnd) {
  const std::string start = "{\n  \"vocab\": {\n    \"" + std::string(100'000, 'a') + "\": 1\n  }";
  write(model() + Files{{"tokenizer.json", start + "\n}\n"}});
  EXPECT_EQ(verdict(""), "complete");
  write({{"tokenizer.json", start}});
  EXPECT_EQ(verdict(""), "damaged: tokenizer.json is cut short or is not JSON");
}

TEST_F(ModelTest, AnUnknownDtypeIsNoDamage) {
  write(model() + Files{{"model.safetensors",
                         safetensors_with_header(
                             R"({"w":{"dtype":"F3","shape":[8],"data_offsets":[0,3]}})", 3)}});
  EXPECT_THAT(verdict(""), StartsWith("unknown: model.safetensors "));
}

TEST_F(ModelTest, EachVariantThatHasBegunMustBeWhole) {
  const std::string first = "model.fp16-00001-of-00002.safetensors";
  const std::string second = "model.fp16-00002-of-00002.safetensors";
  write(model() + Files{{"model.safetensors.index.fp16.json",
                         sample_shard_index({{"a", first}, {"b", second}})}});
  EXPECT_EQ(verdict(""), "complete");
  write({{first, sample_safetensors({"a"})}});
  EXPECT_EQ(verdict(""), "damaged: " + second + " is missing");
}

TEST_F(ModelTest, APipelineNeedsEachPartThatItLists) {
  const Files unet{{"config.json", "{}"},
                   {"diffusion_pytorch_model.safetensors", sample_safetensors()}};
  write(Files{{"model_index.json", R"({"unet": ["diffusers", "UNet"], "vae": [null, null]})"}} +
        "unet" / unet);
  EXPECT_EQ(verdict(""), "complete");
  view_.remove(at("unet/diffusion_pytorch_model.safetensors"));
  EXPECT_EQ(verdict(""), "damaged: unet/diffusion_pytorch_model.safetensors is missing");
  view_.remove(at("unet"));
  EXPECT_EQ(verdict(""), "damaged: unet is missing");
}

TEST_F(ModelTest, ASavedModelAnywhereInATreeIsChecked) {
  write("serving/1/variables" / tensorflow("variables"));
  write({{"serving/1/variables/variables.data-00000-of-00002", "cut"}});
  EXPECT_EQ(inspect_tree(view_, at(""), {"serving/1/variables/variables.index"}).why(),
            "serving/1/variables/variables.data-00000-of-00002 is 13 bytes short");
}

using PeftTest = LayoutsTest;

TEST_F(PeftTest, WeightsWithoutTensorsAreDamaged) {
  write(empty_adapter());
  EXPECT_EQ(verdict(""), "damaged: adapter_model.safetensors holds no tensors");
}

TEST_F(PeftTest, ACopyIsCompleteButALaterSaveThatWasCutIsNot) {
  write(adapter());
  EXPECT_TRUE(checkpoint_at("")->is_overwritten_in_place);
  view_.touch(at("adapter_model.safetensors"), 50s);
  EXPECT_EQ(verdict(""), "complete");
  EXPECT_THAT(inspect("").warnings, IsEmpty());
  view_.touch(at("adapter_model.safetensors"), 10min);
  EXPECT_THAT(verdict(""),
              StartsWith("unknown: adapter_model.safetensors is newer than adapter_config.json"));
}

TEST_F(PeftTest, TheTimesOfADownloadDoNotCount) {
  write(adapter() - "adapter_config.json" + Files{{"blob", "{}"}});
  view_.link(at("adapter_config.json"), "blob");
  view_.touch(at("adapter_model.safetensors"), 10min);
  EXPECT_EQ(verdict(""), "complete");
}

TEST_F(PeftTest, NamedAdaptersBelongToItButCheckpointsDoNot) {
  write(adapter() + kCheckpoint / (adapter() - "adapter_config.json"));
  EXPECT_EQ(verdict(""), "complete");
  write("critic" / (adapter() - "adapter_config.json"));
  EXPECT_EQ(verdict(""), "damaged: critic/adapter_config.json is missing");
}

using AccelerateTest = LayoutsTest;

TEST_F(AccelerateTest, TheCheckpointBeforeShowsWhatIsStillToCome) {
  write("checkpoint_0" / (accelerate() + torch_files({"custom_checkpoint_0.pkl"})) +
        "checkpoint_1" / accelerate());
  EXPECT_EQ(verdict("checkpoint_1"),
            "unknown: custom_checkpoint_0.pkl is missing, though checkpoint_0 has one");
}

TEST_F(AccelerateTest, AHookMaySaveTheModel) {
  const Files unet{{"diffusion_pytorch_model.safetensors", sample_safetensors()}};
  write(kCheckpoint / (accelerate() - "model.safetensors" + "unet" / unet));
  EXPECT_EQ(verdict(kCheckpoint), "complete");
  view_.remove(at("checkpoint-100/unet"));
  EXPECT_EQ(verdict(kCheckpoint), "damaged: model.safetensors is missing");
}

using DcpTest = LayoutsTest;

TEST_F(DcpTest, AMarkerLeftFromTheCheckpointBeforeIsNotTrusted) {
  write(dcp());
  view_.touch(at("__0_0.distcp"), 50s);
  view_.touch(at("__1_0.distcp"), 100s);
  EXPECT_EQ(verdict(""), "complete");
  EXPECT_THAT(inspect("").warnings, ElementsAre(HasSubstr("__1_0.distcp is newer than .metadata")));
  view_.touch(at("__1_0.distcp"), 30min);
  EXPECT_THAT(verdict(""), StartsWith("unknown: __1_0.distcp is newer than .metadata"));
  write({{"__1_0.distcp", "short"}});
  EXPECT_EQ(verdict(""), "damaged: __1_0.distcp is 43 bytes short");
}

TEST_F(DcpTest, NorIsOneInTheFolderOfAStepThatIsSavedAgain) {
  write("step-5" / dcp());
  view_.touch(at("step-5/__0_0.distcp"), 50s);
  EXPECT_THAT(inspect("step-5").warnings, IsEmpty());
  view_.touch(at("step-5/__0_0.distcp"), 30min);
  EXPECT_THAT(verdict("step-5"), StartsWith("unknown: __0_0.distcp is newer than .metadata"));
}

TEST_F(DcpTest, FindsTheCheckpointOfLlamaCookbookBelowTheModelsPath) {
  write("model_checkpoints/fine-tuned-/fast/proj/Llama" / dcp(false));
  for (const char* start : {"", "model_checkpoints"}) {
    const FolderScan found = run(start);
    ASSERT_EQ(found.saves.size(), 1U);
    EXPECT_EQ(found.saves[0].folder, "/run/model_checkpoints/fine-tuned-/fast/proj");
    EXPECT_TRUE(found.saves[0].is_overwritten_in_place);
  }
}

TEST_F(DcpTest, FindsACheckpointThatIsTheFolderOfCheckpoints) {
  write("checkpoint" / dcp());
  EXPECT_THAT(checkpoints(), ElementsAre("checkpoint"));
}

TEST_F(DcpTest, TheLastCheckpointOfTorchtitanLoadsButDoesNotResume) {
  write("step-100" / dcp() + "step-200" / dcp(false) +
        "step-300" / (sharded_model() - "config.json"));
  for (const char* name : {"step-200", "step-300"}) {
    const Inspection inspection = inspect(name);
    EXPECT_TRUE(inspection.loadable);
    EXPECT_FALSE(inspection.resumable || inspection.is_never_resumable);
  }
}

TEST_F(DcpTest, EachRankMayHaveItsOwnMarker) {
  write(dcp() - ".metadata" +
        Files{{"__0.metadata", sample_dcp_metadata({{"a", "__0_0.distcp", 0, 64}})}});
  EXPECT_EQ(verdict(""), "writing: __1.metadata is missing");
  write({{"__1.metadata", sample_dcp_metadata({{"b", "__1_0.distcp", 0, 48}})}});
  EXPECT_EQ(verdict(""), "complete");
}

using DeepSpeedTest = LayoutsTest;

TEST_F(DeepSpeedTest, ThePointerMayBeEarlyOrLate) {
  const std::string last_file = "bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt";
  write("global_step100" / deepspeed(2) + tagged("global_step200", deepspeed(2) - last_file) +
        "global_step300" / deepspeed(2));
  EXPECT_EQ(verdict("global_step100"), "complete");
  EXPECT_EQ(verdict("global_step200"), "damaged: " + last_file + " is missing");
  EXPECT_EQ(verdict("global_step300"), "writing: latest still names global_step200");
  view_.remove(at("latest"));
  EXPECT_EQ(verdict("global_step200"), "writing: " + last_file + " is missing");
  EXPECT_EQ(verdict("global_step300"), "complete");
}

TEST_F(DeepSpeedTest, ACopyGetsAPointerToItself) {
  write("global_step100" / deepspeed(3) + tagged("global_step200", deepspeed(3)) +
        Files{{"zero_to_fp32.py", "x"}});
  const Inspection inspection = inspect("global_step100");
  EXPECT_THAT(inspection.side_files, ElementsAre(Pair("latest", "global_step100")));
  EXPECT_THAT(inspection.side_members, ElementsAre("zero_to_fp32.py"));
  EXPECT_TRUE(inspection.loads_from_folder);
  EXPECT_THAT(inspection.why_inseparable, Optional(HasSubstr("ZeRO-3")));
}

TEST_F(DeepSpeedTest, ATagMayBeAnyWord) {
  write("run7-1" / deepspeed(2) + tagged("run7-2", deepspeed(2)));
  EXPECT_THAT(checkpoints(), ElementsAre("run7-1@1", "run7-2@2"));
  start_with(tagged("warm", deepspeed(2)));
  EXPECT_THAT(checkpoints(), ElementsAre("warm"));
  EXPECT_EQ(inspect("warm").position.step, 100);
}

TEST_F(DeepSpeedTest, APointerOutlivesItsTag) {
  write({{"latest", "global_step100"}});
  EXPECT_THAT(run().pointed_at, ElementsAre("global_step100"));
}

using MegatronTest = LayoutsTest;
constexpr const char* kTracker = "latest_checkpointed_iteration.txt";

TEST_F(MegatronTest, OnlyWhatTheTrackerHasReachedIsFinished) {
  write("iter_0000050" / megatron_shards() + "iter_0000100" / megatron_shards() +
        "iter_0000200" / megatron_shards());
  for (const char* text : {"100", "100\r\n", " 0000100 ", "iter_0000100/"}) {
    write({{kTracker, text}});
    EXPECT_THAT(run().pointed_at, ElementsAre("iter_0000100"));
    EXPECT_EQ(verdict("iter_0000100"), "complete");
    EXPECT_THAT(verdict("iter_0000200"),
                StartsWith("writing: latest_checkpointed_iteration.txt still names "));
  }
  EXPECT_THAT(inspect("iter_0000050").side_files, ElementsAre(Pair(kTracker, "50")));
  EXPECT_TRUE(inspect("iter_0000050").loads_from_folder);
}

TEST_F(MegatronTest, WithoutATrackerTheFilesDecide) {
  write("iter_0000100" / megatron_shards());
  EXPECT_EQ(verdict("iter_0000100"), "complete");
  for (const char* text : {"", "'100'", "100"}) {
    write({{kTracker, text}});
    EXPECT_EQ(verdict("iter_0000100"), "complete");
    EXPECT_EQ(inspect("iter_0000100").is_pointed_at, text == std::string("100"));
  }
}

TEST_F(MegatronTest, FsdpHasOnlyTheFilesOfDcp) {
  write("iter_0000100" / dcp() + Files{{kTracker, "100"}});
  EXPECT_EQ(verdict("iter_0000100"), "complete");
  EXPECT_EQ(inspect("iter_0000100").layout, "megatron+dcp");
}

TEST_F(MegatronTest, BridgeNeedsItsOwnFilesAndTakesItsDataLoaderAlong) {
  write("iter_0000100" / (megatron_shards() + torch_files({"train_state.pt"})) +
        Files{{kTracker, "100"}} +
        torch_files({"energon/iter_0000100/train_dataloader_dprank000.pt"}));
  EXPECT_EQ(verdict("iter_0000100"), "unknown: run_config.yaml is missing");
  write({{"iter_0000100/run_config.yaml", "model: {}"}});
  EXPECT_EQ(verdict("iter_0000100"), "complete");
  EXPECT_THAT(checkpoint_at("iter_0000100")->members,
              ElementsAre("iter_0000100", "energon/iter_0000100"));
}

TEST_F(MegatronTest, KnowsItsRanks) {
  write("iter_0000100" / megatron_ranks() + Files{{kTracker, "100"}});
  view_.remove(at("iter_0000100/mp_rank_01_001"));
  EXPECT_EQ(verdict("iter_0000100"), "damaged: mp_rank_01_001 is missing");
}

TEST_F(MegatronTest, AReleaseOnlyLoads) {
  write("release" / megatron_ranks() + Files{{kTracker, "release"}});
  EXPECT_THAT(checkpoints(), ElementsAre("release"));
  EXPECT_EQ(inspect("release").position.step, 0);
  EXPECT_TRUE(inspect("release").loadable);
  EXPECT_FALSE(inspect("release").resumable);
  EXPECT_THAT(inspect("release").side_files, ElementsAre(Pair(kTracker, "release")));
}

using NemoTest = LayoutsTest;

TEST_F(NemoTest, ASiblingMarksWhatIsUnfinished) {
  const std::string name = "gpt--val_loss=2.50-step=100";
  write(name / megatron_shards());
  EXPECT_THAT(inspect(name).metrics, ElementsAre(Pair("val_loss", 2.5)));
  write({{name + "-unfinished", ""}, {"gpt--step=200-unfinished", ""}});
  EXPECT_EQ(verdict(name), "writing: " + name + "-unfinished marks the checkpoint as unfinished");
  EXPECT_THAT(checkpoints(), ElementsAre("gpt--step=200@200", name + "@100"));
}

TEST_F(NemoTest, AnEmaTwinIsPartOfItsCheckpoint) {
  write({{"m-step=5-last.ckpt", lightning(5)},
         {"m-step=5-last-EMA.ckpt", ""},
         {"m-step=4-last.ckpt", lightning(4)}});
  EXPECT_THAT(checkpoints(), ElementsAre("m-step=4-last.ckpt@4", "m-step=5-last.ckpt@5"));
  EXPECT_EQ(verdict("m-step=5-last.ckpt"), "damaged: m-step=5-last-EMA.ckpt is empty");
  EXPECT_THAT(run().warnings, ElementsAre(HasSubstr("just one name ends in -last")));
}

using LightningTest = LayoutsTest;

TEST_F(LightningTest, TwoLastFilesComeFromTwoRuns) {
  write({{"last.ckpt", lightning(900)}, {"last-v1.ckpt", lightning(20)}});
  EXPECT_EQ(run().ambiguity, "last-v1.ckpt and last.ckpt come from different runs");
  EXPECT_EQ(inspect("last.ckpt").position.step, 900);
}

TEST_F(LightningTest, ALinkIsNoSecondCheckpoint) {
  write({{"epoch=1-step=100.ckpt", lightning(100)}});
  view_.link(at("last.ckpt"), "epoch=1-step=100.ckpt");
  EXPECT_THAT(checkpoints(), ElementsAre("epoch=1-step=100.ckpt@100"));
  EXPECT_THAT(run().pointed_at, ElementsAre("epoch=1-step=100.ckpt"));
  view_.remove(at("epoch=1-step=100.ckpt"));
  EXPECT_THAT(checkpoints(), IsEmpty());
  EXPECT_THAT(run().pointed_at, ElementsAre("epoch=1-step=100.ckpt"));
}

TEST_F(LightningTest, ReadsItsScoreFromATensor) {
  const std::string callback =
      py::dict({{"monitor", py::text("acc")},
                {"best_model_path", py::text("/old/a.ckpt")},
                {"best_k_models",
                 py::dict({{"/old/a.ckpt", py::real(0.9)}, {"/old/b.ckpt", py::tensor("0", 1)}})}});
  const std::string state = py::dict(
      {{"pytorch-lightning_version", py::text("2")},
       {"loops", py::dict({})},
       {"callbacks", py::dict({{"ModelCheckpoint{'monitor': 'acc', 'mode': 'max'}", callback}})}});
  const std::string three_quarters = little_endian_bytes(0x3f400000, 4);
  write({{"b.ckpt", sample_zip({{"b/data.pkl", py::dumps(state)},
                                {"b/data/0", three_quarters},
                                {"b/version", "3\n"}})}});
  const Inspection inspection = inspect("b.ckpt");
  EXPECT_THAT(inspection.metrics, ElementsAre(Pair("acc", 0.75)));
  EXPECT_EQ(inspection.metric, "acc");
  EXPECT_EQ(inspection.mode, MetricMode::kMax);
  EXPECT_EQ(inspection.best, "a.ckpt");
}

TEST_F(LightningTest, ReadsMetricsFromItsName) {
  const std::string name = "net-epoch=01-val_loss=-1.5e-2-top_5=0.90-step=100-v1.ckpt";
  write({{name, torch({{"state_dict", state_dict()}})}});
  EXPECT_THAT(inspect(name).metrics, ElementsAre(Pair("top_5", 0.9), Pair("val_loss", -0.015)));
  EXPECT_EQ(inspect(name).position.step, 100);
  EXPECT_TRUE(inspect(name).is_never_resumable);
}

TEST_F(LightningTest, FindsItsLogsAndTellsTheirVersionsApart) {
  write({{"lightning_logs/version_0/checkpoints/epoch=0-step=5.ckpt", lightning(5)}});
  EXPECT_THAT(checkpoints(), ElementsAre("epoch=0-step=5.ckpt@5"));
  EXPECT_EQ(run().ambiguity, std::nullopt);
  write({{"lightning_logs/version_1/checkpoints/epoch=0-step=2.ckpt", lightning(2)}});
  EXPECT_THAT(run().ambiguity, Optional(HasSubstr("version_1/checkpoints")));
}

using OrbaxTest = LayoutsTest;

TEST_F(OrbaxTest, ACommitFileInAStagingFolderDoesNotCount) {
  const Files whole = orbax() + Files{{"commit_success.txt", "x"}};
  write("100" / whole + "200.orbax-checkpoint-tmp" / whole + "300.orbax-checkpoint-tmp-17" / whole);
  EXPECT_THAT(checkpoints(), ElementsAre("100@100", "200.orbax-checkpoint-tmp@200",
                                         "300.orbax-checkpoint-tmp-17@300"));
  EXPECT_THAT(verdict("200.orbax-checkpoint-tmp"), StartsWith("writing"));
  EXPECT_THAT(inspect("100").metrics, ElementsAre(Pair("loss", 0.25)));
}

TEST_F(OrbaxTest, UnderItsFinalNameItNeedsACommit) {
  write("100" / (orbax() + Files{{"_CHECKPOINT_METADATA", R"({"commit_timestamp_nsecs": null})"}}));
  EXPECT_EQ(verdict("100"), "writing: commit_success.txt is missing");
  write({{"100/commit_success.txt", ""}});
  EXPECT_EQ(verdict("100"), "complete");
  view_.remove(at("100/state/ocdbt.process_0/d/3f"));
  EXPECT_EQ(verdict("100"), "damaged: state/ocdbt.process_0/d/3f is missing");
}

TEST_F(OrbaxTest, ItsTreeIsCheckedAndLeadsNowhereElse) {
  write("100" / orbax());
  std::string leaf = ocdbt().at("ocdbt.process_0/d/leaf");
  leaf[leaf.size() - 5] ^= 1;
  write({{"100/state/ocdbt.process_0/d/leaf", leaf}});
  EXPECT_EQ(verdict("100"), "damaged: state/ocdbt.process_0/d/leaf fails its checksum");
  write("100/state" / ocdbt("../../../other"));
  EXPECT_THAT(verdict("100"),
              ::testing::AllOf(StartsWith("unknown"), HasSubstr("outside its folder")));
}

TEST_F(OrbaxTest, TheMetadataOfItsArraysMayBeAbsentButNotCut) {
  write("100" / (orbax() + Files{{"state/array_metadatas/process_0", "{}"}}));
  EXPECT_EQ(verdict("100"), "complete");
  write({{"100/state/array_metadatas/process_0", "{"}});
  EXPECT_THAT(verdict("100"), StartsWith("damaged: state/array_metadatas/process_0"));
}

TEST_F(OrbaxTest, WithoutItsMetadataItsItemsAreCheckedAllTheSame) {
  write("exported" / ("state" / orbax_tree()));
  EXPECT_EQ(verdict("exported"), "complete");
  write({{"exported/state/ocdbt.process_0/d/3f", "da"}});
  EXPECT_EQ(verdict("exported"), "damaged: state/ocdbt.process_0/d/3f is 2 bytes short");
}

TEST_F(OrbaxTest, ArraysOutsideTheDatabaseAreCheckedToo) {
  // A frame of one raw block of four bytes.
  const std::string chunk(
      "\x28\xb5\x2f\xfd\x20\x04\x21\x00\x00"
      "data",
      13);
  write("7/state" /
        Files{{"_METADATA", R"({"use_ocdbt": false})"}, {"w/.zarray", "{}"}, {"w/0", chunk}});
  EXPECT_EQ(verdict("7"), "complete");
  write({{"7/state/w/0", chunk.substr(0, 11)}});
  EXPECT_THAT(verdict("7"), StartsWith("damaged: state/w/0 "));
}

TEST_F(OrbaxTest, AnOptimizerOfItsOwnCanBeLeftOut) {
  const Files tree = orbax_tree();
  write("100" / ("params" / tree + "opt_state" / tree +
                 Files{{"_CHECKPOINT_METADATA", R"({"commit_timestamp_nsecs": 1})"}}));
  EXPECT_THAT(inspect("100").beyond_weights, ElementsAre("100/opt_state"));
  EXPECT_EQ(inspect("100").why_inseparable, std::nullopt);
}

using TensorFlowTest = LayoutsTest;

TEST_F(TensorFlowTest, ACheckpointIsASetOfFiles) {
  write(tensorflow("ckpt-1") + tensorflow("ckpt-10") +
        Files{{"ckpt-11_temp/part-00000", "x"},
              {"wiki.index", "x"},
              {"checkpoint",
               "model_checkpoint_path: \"/old/ckpt-10\"\r\nall_model_checkpoint_paths: "
               "\"ckpt-1\"\r\n"}});
  EXPECT_THAT(checkpoints(), ElementsAre("ckpt-10@10", "ckpt-11@11", "ckpt-1@1"));
  EXPECT_THAT(run().pointed_at, ElementsAre("ckpt-10"));
  EXPECT_THAT(checkpoint_at("ckpt-1.index")->members,
              UnorderedElementsAre("ckpt-1.index", "ckpt-1.data-00000-of-00002",
                                   "ckpt-1.data-00001-of-00002"));
  EXPECT_THAT(inspect("ckpt-1").side_files,
              ElementsAre(Pair("checkpoint", StartsWith("model_checkpoint_path: \"ckpt-1\"\n"))));
  EXPECT_EQ(verdict("ckpt-11"), "writing: ckpt-11.index is missing");
}

using TorchFilesTest = LayoutsTest;

TEST_F(TorchFilesTest, FindsTheStepInAName) {
  for (const std::string name :
       {"model_000100.pt", "ckpt100.pth", "resnet50-checkpoint-100.pt",
        "epoch3_step100_loss0.25.pt", "model_100_0.25.pt", "iter_100.pth.tar",
        "checkpoint-100-rank0.pt", "loss=0.25-epoch=100.pt"}) {
    start_with(torch_files({name}));
    EXPECT_THAT(checkpoints(), ElementsAre(name + "@100"));
  }
}

TEST_F(TorchFilesTest, AnyNameCountsIfItHoldsAnOptimizer) {
  write({{"resnet50-100.pt", torch({{"optimizer", py::dict({})}, {"val_loss", py::real(0.5)}})},
         {"resnet50-200.pt", "PK"}});
  EXPECT_THAT(checkpoints(), ElementsAre("resnet50-100.pt@100", "resnet50-200.pt@200"));
  EXPECT_THAT(inspect("resnet50-100.pt").metrics, ElementsAre(Pair("val_loss", 0.5)));
}

TEST_F(TorchFilesTest, OnlyAnotherNameMakesAnotherSeries) {
  write(torch_files({"run1_loss0.9_epoch1_step10.pt", "run1_loss0.4_epoch2_step20.pt"}));
  EXPECT_EQ(run().ambiguity, std::nullopt);
  write(torch_files({"run2_loss0.9_epoch1_step10.pt"}));
  EXPECT_NE(run().ambiguity, std::nullopt);
}

TEST_F(TorchFilesTest, AFileThatIsSavedOverIsARun) {
  write({{"checkpoint.pt", torch({{"step", py::integer(7)}})}});
  ASSERT_THAT(checkpoints(), ElementsAre("checkpoint.pt"));
  EXPECT_TRUE(run().saves[0].is_overwritten_in_place);
  EXPECT_EQ(inspect("checkpoint.pt").position.step, 7);
}

TEST_F(TorchFilesTest, AnOptimizerFileOfItsOwnCanBeLeftOut) {
  write(torch_files({"model-5.pt", "optimizer-5.pt"}));
  EXPECT_THAT(inspect("model-5.pt").beyond_weights, ElementsAre("optimizer-5.pt"));
  EXPECT_EQ(inspect("model-5.pt").why_inseparable, std::nullopt);
}

using UserLayoutTest = LayoutsTest;

TEST_F(UserLayoutTest, AFolderNeedsItsMarkerAndItsFiles) {
  describe(
      "layouts:\n  mine:\n    pattern: snap_{step:04d}_*\n    marker: DONE\n"
      "    required: [net/w.pt, notes]\n    optimizer: adam_*.pt\n");
  const Files files =
      torch_files({"net/w.pt", "adam_0.pt", "adam_1.pt"}) + Files{{"notes", "x"}, {"DONE", ""}};
  write("snap_0010_a" / files + "snap_0020_b" / files + "snap_x_c" / files);
  EXPECT_THAT(checkpoints(), ElementsAre("snap_0010_a@10", "snap_0020_b@20"));
  const std::string checkpoint = "snap_0020_b";
  EXPECT_EQ(inspect(checkpoint).layout, "mine");
  EXPECT_TRUE(inspect(checkpoint).resumable);
  EXPECT_THAT(inspect(checkpoint).beyond_weights,
              ElementsAre("snap_0020_b/adam_0.pt", "snap_0020_b/adam_1.pt"));
  const Files verdicts{
      {"DONE", "writing"}, {"net/w.pt", "damaged"}, {"notes", "damaged"}, {"adam_1.pt", "unknown"}};
  for (const auto& [path, state] : verdicts) {
    view_.remove(at(checkpoint + "/" + path));
    EXPECT_THAT(verdict(checkpoint), StartsWith(state + ": " + path + " is missing"));
    write(checkpoint / files);
  }
  write({{checkpoint + "/adam_0.pt", torch().substr(0, 40)}});
  EXPECT_THAT(verdict(checkpoint), StartsWith("damaged: adam_0.pt "));
}

TEST_F(UserLayoutTest, AFileMayHaveItsMarkerBesideIt) {
  describe(
      "layouts: {mine: {pattern: 'state{step}*', marker: '../{name}.ok', required: "
      "'../rng{step}'}}");
  write({{"state07.dat", "x"}, {"state07.dat.ok", ""}, {"rng07", "x"}, {"state08.dat", "x"}});
  EXPECT_THAT(checkpoints(), ElementsAre("state07.dat@7", "state08.dat@8"));
  EXPECT_THAT(checkpoint_at("state07.dat")->members,
              UnorderedElementsAre("state07.dat", "state07.dat.ok", "rng07"));
  EXPECT_EQ(verdict("state07.dat"), "complete");
  EXPECT_EQ(verdict("state08.dat"), "writing: state08.dat.ok is missing");
}

TEST_F(UserLayoutTest, TheStepMayBeInAFile) {
  write({{"save-a/meta.json", R"({"it": 12})"},
         {"save-a/STEP", "12\r\n"},
         {"save-a/s.pt", torch({{"it", py::integer(12)}})}});
  for (const std::string step : {"meta.json:it", "STEP", "s.pt:it"}) {
    describe("layouts: {mine: {pattern: save-*, marker: STEP, step: '" + step + "'}}");
    EXPECT_EQ(inspect("save-a").position.step, 12) << step;
  }
  describe("layouts: {mine: {pattern: save-*, marker: STEP, step: 'meta.json:step'}}");
  EXPECT_EQ(verdict("save-a"), "unknown: meta.json holds no whole number under step");
}

TEST_F(UserLayoutTest, MayUseEveryKeyThatTheBuiltInOnesDo) {
  describe(
      "layouts: {mine: {pattern: ['e{epoch}s{step}'], signs: ['w.pt & !other'], unfinished: BUSY, "
      "pointer: HEAD, pointer_text: 'e{epoch}s{step}', optional: '*', check: contents}}");
  write("e1s20" / torch_files({"w.pt", "extra.pt"}) + "e2s10" / torch_files({"w.pt"}) +
        Files{{"HEAD", "e2s10"}});
  EXPECT_EQ(checkpoint_at("e2s10")->key, (Key{2, 10}));
  EXPECT_THAT(inspect("e1s20").side_files, ElementsAre(Pair("HEAD", "e1s20")));
  EXPECT_EQ(verdict("e1s20"), "complete");
  EXPECT_EQ(verdict("e2s10"), "unknown: extra.pt is missing, though e1s20 has one");
  write({{"e2s10/BUSY", ""}});
  EXPECT_EQ(verdict("e2s10"), "writing: BUSY marks the checkpoint as unfinished");
}

TEST_F(UserLayoutTest, ComesBeforeTheBuiltInOnes) {
  write(kCheckpoint / (model() + Files{{"DONE", ""}}));
  describe("layouts: {mine: {pattern: 'checkpoint-{step}', marker: DONE}}");
  EXPECT_EQ(verdict(kCheckpoint), "complete");
  describe("layouts: {mine: {pattern: 'checkpoint-{step}'}}");
  EXPECT_THAT(verdict(kCheckpoint), StartsWith("unknown: checkpoint-100 is a folder"));
}

TEST_F(UserLayoutTest, AFixedNameIsSavedOver) {
  describe("layouts: {mine: {pattern: state, marker: DONE, required: w.pt}}");
  write("state" / (torch_files({"w.pt"}) + Files{{"DONE", ""}}));
  view_.touch(at("state/w.pt"), 1h);
  EXPECT_THAT(verdict("state"), StartsWith("unknown: w.pt is newer than DONE"));
}

}  // namespace
}  // namespace stage::sample
