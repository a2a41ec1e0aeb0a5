// What holds for every layout: whole saves, broken ones, and how runs are found.

#include "core/layouts/fixture.h"
#include "policies/name_words.h"

namespace stage::sample {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::StartsWith;

enum class Use { kBoth, kLoad, kResume };

struct Case {
  std::string title;
  std::string layout;
  std::string checkpoint;
  std::optional<std::int64_t> step;
  Use use;
  Files required;  // By their paths from the run.
  Files others;
};

void PrintTo(const Case& one, std::ostream* stream) { *stream << one.title; }

std::vector<Case> transformers_cases() {
  const std::string checkpoint = "checkpoint-100";
  const auto of_trainer = [&](const char* title, const char* layout, Use use, const Files& files) {
    return Case{title, layout, checkpoint, 100, use, checkpoint / files, "checkpoint-50" / files};
  };
  const Files fsdp_state = trainer_state(100) + two_rng_states() + torch_files({"scheduler.pt"});
  return {
      of_trainer("Trainer", "trainer", Use::kBoth, trainer(100)),
      of_trainer("TrainerSharded", "trainer", Use::kBoth, trainer(100, sharded_model())),
      of_trainer("TrainerPeft", "trainer+peft", Use::kBoth, trainer(100, adapter())),
      of_trainer("TrainerNamedAdapter", "trainer+peft", Use::kBoth,
                 trainer(100, "policy" / adapter())),
      of_trainer("TrainerRanks", "trainer", Use::kBoth,
                 trainer(100) - "rng_state.pth" + arguments(3) + two_rng_states() +
                     torch_files({"rng_state_2.pth"})),
      of_trainer(
          "TrainerOnlyModel", "trainer", Use::kLoad,
          model() + trainer_state(100) + arguments(1, {{"save_only_model", py::boolean(true)}})),
      of_trainer("TrainerZero2", "trainer+deepspeed", Use::kBoth,
                 trainer_with_deepspeed(model(), deepspeed(2))),
      of_trainer("TrainerZero3", "trainer+deepspeed", Use::kResume,
                 trainer_with_deepspeed({}, deepspeed(3))),
      of_trainer("TrainerZero3Gathered", "trainer+deepspeed", Use::kBoth,
                 trainer_with_deepspeed(model(), deepspeed(3, true))),
      of_trainer("TrainerFsdp", "trainer+fsdp", Use::kBoth,
                 model() + arguments(2) + fsdp_state +
                     torch_files({"pytorch_model_fsdp.bin", "optimizer.bin"})),
      of_trainer("TrainerFsdpSharded", "trainer+fsdp+dcp", Use::kResume,
                 sharded_fsdp() + fsdp_state),
      {"TrainerRenamed", "trainer", "best", 100, Use::kBoth,
       "best" / trainer(100, sharded_model())},
      {"Model", "model", "", {}, Use::kLoad, model()},
      {"ModelSharded", "model", "", {}, Use::kLoad, sharded_model()},
      {"Peft", "peft", "", {}, Use::kLoad, adapter()},
  };
}

std::vector<Case> distributed_cases() {
  const auto of_accelerate = [](const char* title, const char* layout, Use use,
                                const Files& files) {
    return Case{title,
                layout,
                "checkpoints/checkpoint_1",
                1,
                use,
                "checkpoints/checkpoint_1" / files,
                "checkpoints/checkpoint_0" / files};
  };
  const Files random_states = torch_files({"random_states_0.pkl", "random_states_1.pkl"});
  const Files latest{{"latest", "global_step100"}};
  const Files tracker{{"latest_checkpointed_iteration.txt", "100"}};
  const std::string nemo = "gpt--val_loss=2.50-step=100-consumed_samples=800.0-last";
  return {
      of_accelerate("Accelerate", "accelerate", Use::kBoth, accelerate() - "random_states_1.pkl"),
      of_accelerate("AccelerateFsdp", "accelerate+fsdp+dcp", Use::kBoth,
                    sharded_fsdp() + random_states - "random_states_1.pkl"),
      of_accelerate("AccelerateZero3", "accelerate+deepspeed", Use::kResume,
                    tagged("pytorch_model", deepspeed(3)) + random_states),
      {"AccelerateInPlace",
       "accelerate",
       "",
       {},
       Use::kBoth,
       accelerate() - "scheduler.bin" - "random_states_1.pkl"},
      {"Torchtitan", "dcp", "checkpoint/step-100", 100, Use::kBoth, "checkpoint/step-100" / dcp()},
      {"DcpInPlace", "dcp", "", {}, Use::kLoad, dcp(false)},
      {"DeepSpeed", "deepspeed", "global_step100", 100, Use::kBoth, "global_step100" / deepspeed(0),
       latest},
      {"Zero2", "deepspeed", "global_step100", 100, Use::kBoth, "global_step100" / deepspeed(2),
       latest},
      {"Zero3", "deepspeed", "global_step100", 100, Use::kResume, "global_step100" / deepspeed(3),
       latest},
      {"Megatron", "megatron+dcp", "iter_0000100", 100, Use::kBoth,
       "iter_0000100" / megatron_shards(), tracker + "iter_0000050" / megatron_shards()},
      {"MegatronLegacy", "megatron", "iter_0000100", 100, Use::kBoth,
       "iter_0000100" / megatron_ranks(), tracker},
      {"Nemo", "nemo+megatron+dcp", nemo, 100, Use::kBoth, nemo / megatron_shards()},
      {"Nemo2", "nemo+megatron+dcp", nemo, 100, Use::kBoth, nemo / ("weights" / megatron_shards()),
       nemo / Files{{"context/io.json", "{}"}}},
      {"NemoFile", "nemo", nemo + ".ckpt", 100, Use::kBoth, {{nemo + ".ckpt", lightning(100)}}},
  };
}

std::vector<Case> other_cases() {
  const std::string ckpt = "epoch=1-step=100.ckpt";
  const Files keras_shards{
      {"m-03_00000.weights.h5", sample_hdf5()},
      {"m-03_00001.weights.h5", sample_hdf5()},
      {"m-03.weights.json",
       R"({"weight_map": {"a": ["m-03_00000.weights.h5"], "b": "m-03_00001.weights.h5"}})"}};
  const Files weights{{"model-100.pt", sample_torch_zip(state_dict())}};
  return {
      {"Lightning", "lightning", ckpt, 100, Use::kBoth, {{ckpt, lightning(100)}}},
      {"LightningFsdp", "lightning+dcp", ckpt, 100, Use::kBoth,
       ckpt / (dcp() + torch_files({"meta.pt"}))},
      {"LightningDeepSpeed", "lightning+deepspeed", ckpt, 100, Use::kBoth,
       ckpt / tagged("checkpoint", deepspeed(2))},
      {"Orbax", "orbax", "100", 100, Use::kBoth, "100" / orbax(), "50" / orbax()},
      {"TensorFlow", "tensorflow", "ckpt-100", 100, Use::kBoth, tensorflow("ckpt-100")},
      {"Keras", "keras", "model-03.keras", 3, Use::kBoth, {{"model-03.keras", sample_keras_zip()}}},
      {"KerasWeights",
       "keras",
       "03-0.25.weights.h5",
       3,
       Use::kBoth,
       {{"03-0.25.weights.h5", sample_hdf5()}}},
      {"KerasSharded", "keras", "m-03.weights.json", 3, Use::kBoth, keras_shards},
      {"KerasBackup",
       "keras",
       "",
       3,
       Use::kBoth,
       {{"training_metadata.json", R"({"epoch": 3})"}},
       {{"latest.weights.h5", sample_hdf5()}}},
      {"Horovod", "torch", "checkpoint-7.pth.tar", 7, Use::kBoth,
       torch_files({"checkpoint-7.pth.tar"})},
      {"TorchWeights", "torch", "model-100.pt", 100, Use::kLoad, weights},
      {"TorchPair", "torch", "model-100.pt", 100, Use::kBoth,
       weights + torch_files({"optim-100.pt"}), torch_files({"model-50.pt", "optim-50.pt"})},
  };
}

class EveryLayoutTest : public LayoutsTest, public ::testing::WithParamInterface<Case> {
 protected:
  void SetUp() override { start_with(GetParam().required + GetParam().others); }

  // `path` is the file that has been harmed.
  void expect_not_complete(const std::string& path) {
    const std::optional<FoundCheckpoint> checkpoint = checkpoint_at(GetParam().checkpoint);
    if (!checkpoint) return;
    const Inspection inspection = layouts().inspect(*checkpoint);
    EXPECT_NE(inspection.state, CheckpointState::kComplete);
    EXPECT_THAT(inspection.why(), HasSubstr(" "));
    EXPECT_FALSE(inspection.resumable);
    // The Trainer keeps weights of its own beside the files of DeepSpeed and FSDP.
    const std::string name = name_of(path);
    const bool has_twin = GetParam().layout.starts_with("trainer") &&
                          (path.find("global_step") != path.npos || name == "latest" ||
                           name == "pytorch_model_fsdp.bin");
    if (role_of(path) == FileRole::kWeights && !has_twin) {
      EXPECT_FALSE(inspection.loadable);
    }
  }
};

TEST_P(EveryLayoutTest, FindsAWholeCheckpoint) {
  const Case& one = GetParam();
  ASSERT_EQ(verdict(one.checkpoint), "complete");
  const Inspection inspection = inspect(one.checkpoint);
  EXPECT_EQ(inspection.layout, one.layout);
  EXPECT_EQ(inspection.position.step, one.step);
  EXPECT_EQ(inspection.loadable, one.use != Use::kResume);
  EXPECT_EQ(inspection.resumable, one.use != Use::kLoad);
  EXPECT_EQ(inspection.is_never_resumable, one.use == Use::kLoad && one.layout != "torch");
  EXPECT_TRUE(inspection.was_finished);
  EXPECT_THAT(inspection.warnings, IsEmpty());
  EXPECT_TRUE(one.use != Use::kResume || inspection.why_inseparable);
  EXPECT_TRUE(one.use != Use::kBoth || inspection.why_inseparable ||
              !inspection.beyond_weights.empty());

  const FolderScan found = run(one.checkpoint == "best" ? one.checkpoint : "");
  EXPECT_EQ(found.ambiguity, std::nullopt);
  const auto same =
      std::ranges::find(found.saves, at(one.checkpoint),
                        [](const FoundCheckpoint& checkpoint) { return checkpoint.path(); });
  ASSERT_NE(same, found.saves.end());
  EXPECT_EQ(same->members, checkpoint_at(one.checkpoint)->members);
}

TEST_P(EveryLayoutTest, IsNotCompleteWithoutAnyOneFile) {
  for (const auto& [path, content] : GetParam().required) {
    SCOPED_TRACE(path);
    view_.remove(at(path));
    expect_not_complete(path);
    view_.write(at(path), content);
  }
}

TEST_P(EveryLayoutTest, IsBrokenWithAnyOneFileCutAndNamesIt) {
  for (const auto& [path, content] : GetParam().required) {
    const std::size_t size = content.find_last_not_of('\n') + 1;
    for (const std::size_t length : {std::size_t{0}, std::size_t{1}, size / 2, size - 1}) {
      SCOPED_TRACE(path + " cut to " + std::to_string(length));
      view_.write(at(path), content.substr(0, length));
      EXPECT_THAT(
          verdict(GetParam().checkpoint),
          AllOf(AnyOf(StartsWith("writing"), StartsWith("damaged")), HasSubstr(name_of(path))));
      expect_not_complete(path);
    }
    view_.write(at(path), content);
  }
}

const auto kTitle = [](const ::testing::TestParamInfo<Case>& one) { return one.param.title; };
INSTANTIATE_TEST_SUITE_P(Transformers, EveryLayoutTest, ::testing::ValuesIn(transformers_cases()),
                         kTitle);
INSTANTIATE_TEST_SUITE_P(Distributed, EveryLayoutTest, ::testing::ValuesIn(distributed_cases()),
                         kTitle);
INSTANTIATE_TEST_SUITE_P(Other, EveryLayoutTest, ::testing::ValuesIn(other_cases()), kTitle);

TEST_F(LayoutsTest, OrdinaryFoldersAreNoRuns) {
  const Files text{{"notes.txt", "text"}};
  const std::vector<Files> folders{
      {},
      torch_files({"part-1.pt", "part-2.pt"}),
      torch_files({"shard_0001.pt", "train_1.pt", "sample-7.pth", "1.pt", "latest_features.pt"}),
      torch_files({"embeddings_epoch_1.pt", "model_outputs_2.pt"}),
      torch_files(
          {"consolidated.00.pth", "consolidated.01.pth", "resnet_50.pth", "v1-5-pruned.ckpt"}),
      "2023" / text + "2024" / text,
      "1" / model() + "2" / model(),
      "llama-2" / model() + "llama-3" / model(),
      "step-1" / text + "epoch_2" / text + "checkpoint-3" / text + "iter_0000004" / text,
      "step=1" / text + "step=2" / text,
      "ft" / ("checkpoint-1" / trainer(1)),
      "checkpoints" / ("checkpoint" / ("step-1" / dcp())),
      {{"img_001.jpg", "x"},
       {"checkpoint-1.png", "x"},
       {"checkpoint-2", "x"},
       {"latest", "2024"},
       {"checkpoint", "x"}},
      {{"model_0001.h5", sample_hdf5()},
       {"snapshot_010.hdf5", sample_hdf5()},
       {"latest.h5", sample_hdf5()}},
      {{"wiki-1.index", "x"}, {".metadata", "x"}, {"config.json", "{}"}, {"draft-unfinished", ""}},
      {{"train-00000-of-00002.safetensors", sample_safetensors()}, {"config.json", "{}"}},
      {{"model.gguf", sample_gguf()}, {"model.safetensors", sample_safetensors()}},
      {{"adapter_config.json", "{}"}, {"adapters.safetensors", sample_safetensors()}},
      tensorflow("bert_model.ckpt"),
  };
  for (const Files& files : folders) {
    SCOPED_TRACE(files.empty() ? "" : files.begin()->first);
    start_with(files);
    EXPECT_THAT(checkpoints(), IsEmpty());
    EXPECT_THAT(run().pointed_at, IsEmpty());
    EXPECT_EQ(verdict(""), "no checkpoint");
  }
}

TEST_F(LayoutsTest, OneEmptyFolderDoesNotMakeResultsARun) {
  write({{"step-1/table.csv", "x"}});
  view_.make_folder(at("step-2"));
  EXPECT_THAT(checkpoints(), IsEmpty());
}

TEST_F(LayoutsTest, FoldersThatThePurgeEmptiedAreStillCheckpoints) {
  for (const std::string name :
       {"checkpoint-100", "checkpoint_100", "step-100", "global_step100", "iter_0000100"}) {
    start_with({});
    view_.make_folder(at(name));
    view_.make_folder(at(name + "/.stage"));
    EXPECT_THAT(checkpoints(), ElementsAre(name + "@100"));
    EXPECT_THAT(verdict(name), AllOf(StartsWith("writing: "),
                                     AnyOf(HasSubstr(" is missing"), HasSubstr("no weights"))));
  }
}

TEST_F(LayoutsTest, FindingARunCostsNoRequestForEachCheckpoint) {
  const std::vector<std::pair<std::string, std::string>> paths{
      {"checkpoint-", "/trainer_state.json"},
      {"step-", "/__0_0.distcp"},
      {"", "/_CHECKPOINT_METADATA"},
      {"epoch=0-step=", ".ckpt"},
      {"model-", ".pt"},
      {"ckpt-", ".data-00000-of-00001"},
      {"model-", ".keras"}};
  for (const auto& path : paths) {
    const auto requests_for = [&](std::size_t count) {
      start_with({});
      for (std::size_t n = 0; n < count; ++n)
        write({{path.first + std::to_string(n) + path.second, "x"}});
      EXPECT_EQ(run().saves.size(), count);
      return view_.requests();
    };
    EXPECT_EQ(requests_for(10), requests_for(500)) << path.second;
  }
}

TEST_F(LayoutsTest, ACheckpointIsARunOfOne) {
  write("checkpoint-100" / trainer_with_deepspeed(model(), deepspeed(2)) +
        "checkpoint-200" / trainer(200));
  EXPECT_THAT(checkpoints("checkpoint-100"), ElementsAre("checkpoint-100@100"));
  EXPECT_EQ(verdict(""), "no checkpoint");
}

TEST_F(LayoutsTest, TheFinalModelDoesNotHideTheCheckpointsBesideIt) {
  write(model() + arguments() + trainer_state(200) + torch_files({"best.pt"}));
  EXPECT_THAT(checkpoints(), ElementsAre("run"));
  write("checkpoint-100" / trainer(100));
  EXPECT_THAT(checkpoints(), ElementsAre("checkpoint-100@100", "final"));
  EXPECT_EQ(inspect("").layout, "model");
}

TEST_F(LayoutsTest, OtherNamesAreNoPartOfASeries) {
  write("checkpoint-900" / trainer(900) + "checkpoint-10000" / trainer(10000) +
        "checkpoint-900.bak" / trainer(900) + ".checkpoint-5" / trainer(5) +
        "checkpoint-99999999999999999999" / trainer(5));
  EXPECT_THAT(checkpoints(), ElementsAre("checkpoint-10000@10000", "checkpoint-900@900"));
}

TEST_F(LayoutsTest, TwoSeriesAreAmbiguous) {
  write("epoch_1" / accelerate() + "step_500" / accelerate());
  EXPECT_THAT(run().ambiguity, Optional(HasSubstr("epoch_1 and step_500")));
}

TEST_F(LayoutsTest, ALinkDoesNotFinishTheCheckpointThatItNames) {
  write("checkpoint-100" / trainer(100) + "checkpoint-200" / (trainer(200) - "trainer_state.json"));
  view_.link(at("latest"), "checkpoint-200");
  EXPECT_THAT(checkpoints(), ElementsAre("checkpoint-100@100", "checkpoint-200@200"));
  EXPECT_EQ(verdict("checkpoint-200"), "writing: trainer_state.json is missing");
}

TEST_F(LayoutsTest, APointerMayHoldANameThatIsNotUnicode) {
  write("caf\xe9" / deepspeed(2) + Files{{"latest", "caf\xe9\n"}});
  EXPECT_THAT(run().pointed_at, ElementsAre("caf\xe9"));
}

TEST_F(LayoutsTest, EachBuiltInLayoutHasTheCheckThatItNames) {
  for (const Layout& layout : built_in_layouts())
    EXPECT_EQ(layout.code.inspect == nullptr, layout.check.empty()) << layout.name;
}

TEST_F(LayoutsTest, ALinkToACheckpointIsAPointer) {
  write("checkpoint-100" / trainer(100));
  view_.link(at("checkpoint-best"), "/moved/run/checkpoint-100");
  view_.link(at("latest"), "checkpoint-200");
  view_.link(at("latest-run"), "offline-run-20260101_120000-x1");
  EXPECT_THAT(checkpoints(), ElementsAre("checkpoint-100@100"));
  EXPECT_THAT(run().pointed_at, ElementsAre("checkpoint-100", "checkpoint-200"));
  EXPECT_THAT(run().warnings,
              ElementsAre("/run/latest is a link to checkpoint-200, which is gone"));
}

TEST_F(LayoutsTest, ACheckpointIsFoundInAFolderThatCannotBeListed) {
  write("llama" / model());
  view_.deny_listing(at(""));
  EXPECT_EQ(verdict("llama"), "complete");
  EXPECT_THROW(run(), Error);
}

TEST_F(LayoutsTest, TheTimeOfACheckpointIsThatOfItsMarker) {
  write("checkpoint-100" / trainer(100));
  view_.touch(at("checkpoint-100/trainer_state.json"), 10s);
  view_.touch(at("checkpoint-100"), 99s);
  EXPECT_EQ(inspect("checkpoint-100").position.saved, MemoryView::kStart + 10s);
  view_.remove(at("checkpoint-100/trainer_state.json"));
  EXPECT_EQ(layouts().save_time(*checkpoint_at("checkpoint-100")), MemoryView::kStart + 99s);
}

TEST_F(LayoutsTest, ACheckpointThatIsRotatedAwayIsNotComplete) {
  write("checkpoint-100" / trainer(100));
  const FoundCheckpoint checkpoint = *checkpoint_at("checkpoint-100");
  view_.remove(at("checkpoint-100"));
  EXPECT_EQ(layouts().inspect(checkpoint).state, CheckpointState::kWriting);
}

TEST_F(LayoutsTest, PointersAreReadAsPeopleWriteThem) {
  using namespace std::string_literals;
  write("global_step100" / deepspeed(2));
  for (const std::string& text :
       {"global_step100"s, "global_step100\n"s, "global_step100\r\n"s,
        "\xef\xbb\xbfglobal_step100"s, "\n  global_step100 \t\n"s, "\"global_step100\"\n"s,
        "'global_step100/'"s, "./global_step100/"s, "/old/my run/global_step100"s,
        "# was 50\nglobal_step100"s}) {
    write({{"latest", text}});
    EXPECT_THAT(run().pointed_at, ElementsAre("global_step100")) << text;
  }
  for (const std::string& text : {""s, "\n"s, "\0\0\0\0"s, "../"s}) {
    write({{"latest", text}});
    EXPECT_THAT(run().pointed_at, IsEmpty());
    EXPECT_EQ(verdict("global_step100"), "complete");
  }
}

}  // namespace
}  // namespace stage::sample
