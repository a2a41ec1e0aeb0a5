#pragma once

#include <boost/crc.hpp>
#include <map>
#include <string>

#include "support/containers.h"

// The files of a save in each layout, by their paths from the save or from its run.
namespace stage::sample {

using Files = std::map<std::string, std::string>;

// Where both have a file, that of `b` counts.
inline Files operator+(const Files& a, Files b) {
  b.insert(a.begin(), a.end());
  return b;
}

inline Files operator/(const std::string& folder, const Files& files) {
  Files moved;
  for (const auto& [path, content] : files) moved[folder + "/" + path] = content;
  return moved;
}

inline Files operator-(Files files, const std::string& path) {
  files.erase(path);
  return files;
}

inline std::string torch(const TextPairs& entries = {}) {
  return sample_torch_zip(py::dict(entries));
}

inline Files torch_files(const std::vector<std::string>& names) {
  Files files;
  for (const std::string& name : names) files[name] = torch();
  return files;
}

inline std::string state_dict() { return py::dict({{"fc.weight", py::tensor("0", 4)}}); }

inline Files model() {
  return {{"config.json", R"({"model_type": "gpt2"})"},
          {"model.safetensors", sample_safetensors()}};
}

inline Files sharded_model() {
  const std::string first = "model-00001-of-00002.safetensors";
  const std::string second = "model-00002-of-00002.safetensors";
  return {{"config.json", R"({"model_type": "gpt2"})"},
          {first, sample_safetensors({"a", "b"})},
          {second, sample_safetensors({"c"})},
          {"model.safetensors.index.json",
           sample_shard_index({{"a", first}, {"b", first}, {"c", second}})}};
}

inline Files adapter() {
  return {{"adapter_config.json", R"({"base_model_name_or_path": "/fast/llama"})"},
          {"adapter_model.safetensors", sample_safetensors()}};
}

inline Files empty_adapter() {
  return adapter() + Files{{"adapter_model.safetensors", sample_safetensors({})}};
}

inline Files dcp(bool has_optimizer = true) {
  const std::string second = has_optimizer ? "optimizer.state.fc.weight.exp_avg" : "model.fc.bias";
  return {{".metadata", sample_dcp_metadata({{"model.fc.weight", "__0_0.distcp", 0, 64},
                                             {second, "__1_0.distcp", 16, 32}})},
          {"__0_0.distcp", std::string(64, 'w')},
          {"__1_0.distcp", std::string(48, 'o')}};
}

inline Files megatron_shards() {
  return dcp() + Files{{"metadata.json", R"({"sharded_backend": "torch_dist"})"}};
}

// Two tensor-parallel ranks in each of two stages.
inline Files megatron_ranks() {
  const std::string arguments =
      py::object("argparse.Namespace", {{"tensor_model_parallel_size", py::integer(2)},
                                        {"pipeline_model_parallel_size", py::integer(2)},
                                        {"use_distributed_optimizer", py::boolean(true)}});
  const Files rank{
      {"model_optim_rng.pt",
       torch({{"args", arguments}, {"model", state_dict()}, {"optimizer", py::dict({})}})},
      {"distrib_optim.pt", torch()}};
  return "mp_rank_00_000" / rank + "mp_rank_00_001" / rank + "mp_rank_01_000" / rank +
         "mp_rank_01_001" / rank;
}

// A tag of two ranks.
inline Files deepspeed(int zero, bool gathers_weights = false) {
  const std::string settings =
      py::dict({{"stage3_gather_16bit_weights_on_model_save", py::boolean(gathers_weights)}});
  const std::string state = torch({{"optimizer", zero == 0 ? py::dict({}) : py::none()},
                                   {"global_steps", py::integer(100)},
                                   {"dp_world_size", py::integer(2)},
                                   {"mp_world_size", py::integer(1)},
                                   {"ds_config", py::dict({{"zero_optimization", settings}})}});
  Files files;
  if (zero < 3) files["mp_rank_00_model_states.pt"] = state;
  for (const std::string rank : {"0", "1"}) {
    if (zero == 3) files["zero_pp_rank_" + rank + "_mp_rank_00_model_states.pt"] = state;
    if (zero > 0) files["bf16_zero_pp_rank_" + rank + "_mp_rank_00_optim_states.pt"] = torch();
  }
  return files;
}

inline Files tagged(const std::string& tag, const Files& files) {
  return tag / files + Files{{"latest", tag}};
}

inline Files arguments(int ranks = 1, TextPairs more = {}) {
  more.emplace_back("distributed_state", py::object("accelerate.state.PartialState",
                                                    {{"num_processes", py::integer(ranks)}}));
  return {{"training_args.bin",
           sample_torch_zip(py::object("transformers.training_args.TrainingArguments", more))}};
}

// `more` are further members of the state, each after a comma.
inline Files trainer_state(int step, const std::string& more = "") {
  return {{"trainer_state.json", R"({"global_step": )" + std::to_string(step) + more + "}"}};
}

inline Files two_rng_states() { return torch_files({"rng_state_0.pth", "rng_state_1.pth"}); }

inline Files trainer(int step, const Files& weights = model()) {
  return weights + arguments() + trainer_state(step) +
         torch_files({"optimizer.pt", "scheduler.pt", "rng_state.pth"});
}

inline Files trainer_with_deepspeed(const Files& weights, const Files& tag) {
  return weights + arguments(2) + trainer_state(100) + two_rng_states() +
         tagged("global_step100", tag);
}

inline Files accelerate() {
  return Files{{"model.safetensors", sample_safetensors()}} +
         torch_files(
             {"optimizer.bin", "scheduler.bin", "random_states_0.pkl", "random_states_1.pkl"});
}

inline Files sharded_fsdp() { return "pytorch_model_fsdp_0" / dcp(false) + "optimizer_0" / dcp(); }

inline std::string lightning(int step, TextPairs more = {}) {
  more.insert(more.end(), {{"global_step", py::integer(step)},
                           {"pytorch-lightning_version", py::text("2.6.0")},
                           {"loops", py::dict({})},
                           {"state_dict", state_dict()},
                           {"optimizer_states", py::list({})}});
  return torch(more);
}

// An uncompressed manifest or node.
inline std::string ocdbt_block(const std::string& magic, const std::string& body) {
  const std::string block =
      magic + little_endian_bytes(body.size() + 18, 8) + std::string(2, '\0') + body;
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc32c;
  crc32c.process_bytes(block.data(), block.size());
  return block + little_endian_bytes(crc32c.checksum(), 4);
}

// A root above a leaf of process 0, whose second value is the four bytes of `data_file`.
inline Files ocdbt(const std::string& data_file = "d/3f") {
  const auto small = [](std::initializer_list<std::size_t> numbers) {
    std::string varints;
    for (const std::size_t number : numbers) varints += static_cast<char>(number);
    return varints;
  };
  const auto one_file = [&](const std::string& base, const std::string& rest) {
    return small({1, base.size() + rest.size(), base.size()}) + base + rest;
  };
  const std::string node_magic = "\x0c\xdb\x20\xde";
  const std::string leaf =
      ocdbt_block(node_magic, small({0}) + one_file("", data_file) + small({2, 0, 1, 1}) + "ab" +
                                  small({1, 4, 0, 1, 0, 0}) + "v");
  const std::string root =
      ocdbt_block(node_magic, small({1}) + one_file("ocdbt.process_0/", "d/leaf") +
                                  small({1, 1, 0}) + "a" + small({0, 0, leaf.size()}));
  const std::string manifest = ocdbt_block(
      "\x0c\xdb\x3a\x2a", std::string(16, 'u') + small({0, 1, 100, 4, 0}) + one_file("", "d/root") +
                              small({1, 1, 1, 0, 0, root.size()}));
  return {{"manifest.ocdbt", manifest}, {"d/root", root}, {"ocdbt.process_0/d/leaf", leaf}};
}

inline Files orbax_tree() {
  return ocdbt() + Files{{"_METADATA", R"({"use_ocdbt": true})"},
                         {"ocdbt.process_0/manifest.ocdbt", sample_ocdbt_manifest()},
                         {"ocdbt.process_0/d/3f", "data"}};
}

inline Files orbax() {
  return "state" / orbax_tree() +
         Files{{"_CHECKPOINT_METADATA",
                R"({"item_handlers": {"state": "x.StandardCheckpointHandler",)"
                R"( "metrics": "x.JsonCheckpointHandler"}, "commit_timestamp_nsecs": 1})"},
               {"metrics/metrics", R"({"loss": 0.25})"}};
}

inline Files tensorflow(const std::string& prefix) {
  return {{prefix + ".index",
           sample_bundle_index({{"kernel", 0, 0, 16}, {"optimizer/iter", 1, 0, 8}}, 2)},
          {prefix + ".data-00000-of-00002", std::string(16, 'w')},
          {prefix + ".data-00001-of-00002", std::string(8, 'o')}};
}

}  // namespace stage::sample
