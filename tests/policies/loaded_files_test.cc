#include "policies/loaded_files.h"

#include <gtest/gtest.h>

namespace stage {
namespace {

using TreePaths = std::vector<std::string_view>;

void expect_additions(const TreePaths& files, const TreePaths& read, const TreePaths& unread) {
  const LoadedFiles loaded(files);
  for (const std::string_view path : read) EXPECT_TRUE(loaded.is_changed_by(path)) << path;
  for (const std::string_view path : unread) EXPECT_FALSE(loaded.is_changed_by(path)) << path;
}

TEST(LoadedFiles, AModelIsChangedByWhatItsLoadersLookFor) {
  expect_additions(
      {"config.json", "pytorch_model.bin", "trainer_state.json", "training_args.bin"},
      {"model.safetensors", "model.safetensors.index.json", "adapter_config.json", "tokenizer.json",
       "tokenizer.model", "added_tokens.json", "generation_config.json", "chat_template.jinja",
       "additional_chat_templates/tools.jinja", "modeling_mine.py", "optimizer.pt"},
      {"eval_results.json", "eval_config.json", "train.log", "notes.txt", "README.md", "plot.py",
       "logits.bin", "model.gguf", "merged/model.safetensors", "merged/config.json", ".lock"});
}

TEST(LoadedFiles, WeightsThatLoadersPassOverChangeNothing) {
  expect_additions({"model-00001-of-00002.safetensors", "model.safetensors.index.json", "mine.py"},
                   {"model.safetensors", "helper.py"}, {"pytorch_model.bin", "model.onnx"});
}

TEST(LoadedFiles, OneMoreOfASeriesIsRead) {
  expect_additions({"checkpoint-5/model.safetensors", "checkpoint-5/results_1.json", "args.json"},
                   {"checkpoint-10", "checkpoint-10/model.safetensors"},
                   {"checkpoint-5/results_2.json", "summary.json"});
}

TEST(LoadedFiles, ADataSetIsChangedByWhatItsPatternsTake) {
  expect_additions({"README.md", "data/train-00000.parquet"},
                   {"data/train-00001.parquet", "more/x.parquet", "test.csv"},
                   {"eval_results.json", "notes.txt", ".hidden/x.parquet", "cache/x.parquet"});
  expect_additions({"data-00000-of-00001.arrow", "state.json", "dataset_info.json"},
                   {"other.arrow"}, {"cache-5f3a.arrow", "stats.json", "summary.json"});
  expect_additions({"text.bin", "text.idx"}, {"code.bin"},
                   {"text_train_indexmap_1ns_doc_idx.npy", "text/cache/0-description.txt"});
  expect_additions({"cat/1.jpg"}, {"dog/1.png", "metadata.csv"}, {"labels.cache"});
  expect_additions({"a.jsonl"}, {"b.json"}, {"a.jsonl.idx.npy", "a.jsonl.idx.info"});
  expect_additions({"a.txt", "log.txt"}, {"v2.edited/b.txt"}, {"log.txt.1.edited/log.txt"});
  expect_additions({"shard_0.pt"}, {"more/shard_1.pt"}, {"job.out"});
}

TEST(LoadedFiles, OnlyNewWeightsOrDataMakeANewCheckpoint) {
  const LoadedFiles model(TreePaths{"config.json", "model-1.bin", "model-2.bin", "log.txt"});
  EXPECT_TRUE(model.is_saved_anew({"config.json"}, {"model-1.bin"}, {}));
  EXPECT_TRUE(model.is_saved_anew({"model-1.bin", "model-2.bin"}, {}, {"last.ckpt"}));
  EXPECT_FALSE(model.is_saved_anew({"model-1.bin"}, {"log.txt", "config.json"}, {"last.ckpt"}));
  EXPECT_FALSE(model.is_saved_anew({"model-1.bin", "model-2.bin"}, {}, {"notes.txt"}));

  const LoadedFiles data(TreePaths{"a.csv", "b.csv"});
  EXPECT_TRUE(data.is_saved_anew({"a.csv"}, {}, {"c.csv"}));
  EXPECT_FALSE(data.is_saved_anew({"a.csv"}, {}, {"cache-1.arrow", "results.csv"}));
}

TEST(LoadedFiles, OnlyWhatPythonCompilesIsItsCache) {
  for (const char* path :
       {"__pycache__", "a/__pycache__/m.cpython-312.pyc", "__pycache__/m.pyc.14"})
    EXPECT_TRUE(is_python_cache(path)) << path;
  for (const char* path : {"m.pyc", "__pycache__/notes.txt", "my__pycache__/m.pyc"})
    EXPECT_FALSE(is_python_cache(path)) << path;
}

}  // namespace
}  // namespace stage
