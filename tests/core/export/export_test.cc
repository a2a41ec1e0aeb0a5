// Runs `promote --safetensors` on made-up checkpoints. tests/frameworks has the real ones.

#include <gmock/gmock.h>

#include <bit>
#include <limits>
#include <random>

#include "core/export/convert.h"
#include "core/formats/dcp.h"
#include "core/formats/safetensors.h"
#include "fuzz/target.h"
#include "io/fs/bulk_file.h"
#include "support/sandbox.h"
#include "support/scenarios.h"
#include "support/sharded.h"

namespace stage {
namespace {

using ::testing::HasSubstr;
using Tensors = std::map<std::string, std::string>;

constexpr const char* kShardedSave = "scratch/runs/ft/step-1";
constexpr const char* kExported = "work/checkpoints/ft/step-1-safetensors";

class Export : public ::testing::Test {
 protected:
  CommandResult run(std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(), {"promote", "scratch:runs/ft", "--safetensors"});
    return site.run(flags);
  }

  void save(const Sample& files, const std::string& folder = kShardedSave) {
    erase_tree(site / "scratch/runs");
    put_tree(site / folder, files);
  }

  Tensors exported(const std::vector<std::string>& flags = {}) {
    const CommandResult result = run(flags);
    EXPECT_EQ(result.exit_code, 0) << result.err;
    Tensors tensors;
    if (result.exit_code != 0) return tensors;
    for (const auto& [name, bytes] : get_tree(result.out.substr(0, result.out.size() - 1))) {
      if (!name.ends_with(".safetensors")) continue;
      const SafetensorsHeader header = read_safetensors(MemoryBytes(bytes));
      EXPECT_EQ(header.check.why, "");
      for (std::size_t i = 0; i < header.map.size(); ++i)
        tensors[header.stored[i].first] = bytes.substr(header.map[i].offset, header.map[i].size);
    }
    return tensors;
  }

  void expect_refusal(int exit_code, const std::string& words,
                      const std::vector<std::string>& flags = {}) {
    const CommandResult result = run(flags);
    EXPECT_EQ(result.exit_code, exit_code) << result.err;
    EXPECT_THAT(result.err, HasSubstr(words));
    if (!path_exists(site / "work/checkpoints/ft")) return;
    EXPECT_EQ(get_tree(site / "work/checkpoints/ft"), Sample());
  }

  // From now on, `bytes_read` counts what is read from the ranks' files.
  void count_reads() {
    bytes_read = reads = 0;
    site.spy.after = [this](const Request& request) {
      if ((request.op != Op::kRead && request.op != Op::kReadVector) || request.result <= 0 ||
          !path_behind(request.fd).ends_with(".distcp"))
        return;
      bytes_read += request.result;
      ++reads;
    };
  }

  Sandbox site;
  std::uint64_t bytes_read = 0;
  std::uint64_t reads = 0;
};

// Cuts the box in two at a random place, again and again.
void cut_at_random(SampleChunk box, int cuts, std::mt19937_64& random,
                   std::vector<SampleChunk>& chunks) {
  const std::size_t d = box.size.empty() ? 0 : random() % box.size.size();
  if (cuts == 0 || box.size.empty() || box.size[d] < 2) {
    chunks.push_back({box.start, box.size, random() % 12, random() % 4 == 0});
    if (random() % 8 == 0) chunks.push_back({box.start, box.size, 12});  // A replica.
    return;
  }
  SampleChunk rest = box;
  box.size[d] = 1 + random() % (box.size[d] - 1);
  rest.start[d] += box.size[d];
  rest.size[d] -= box.size[d];
  for (const SampleChunk& half : {box, rest}) cut_at_random(half, cuts - 1, random, chunks);
}

SampleTensor random_tensor(const std::string& name, const Extents& shape, std::mt19937_64& random) {
  std::uint64_t count = 1;
  for (const std::uint64_t extent : shape) count *= extent;
  SampleTensor tensor{{"model", name}, shape, noise(4 * count, random())};
  cut_at_random({Extents(shape.size()), shape}, static_cast<int>(random() % 5), random,
                tensor.chunks);
  return tensor;
}

TEST_F(Export, GivesBackTensorsThatWereCutAtRandom) {
  std::mt19937_64 random(::testing::UnitTest::GetInstance()->random_seed());
  for (int round = 0; round < (is_long_form() ? 200 : 6); ++round) {
    std::vector<SampleTensor> tensors;
    for (int i = 0; i < 20; ++i) {
      Extents shape(random() % 5);
      for (std::uint64_t& extent : shape) extent = random() % 9;
      tensors.push_back(random_tensor("t." + std::to_string(i), shape, random));
    }
    // These cross the end of a piece, and the second has rows that are far apart when transposed.
    if (round % 6 == 0) tensors.push_back(random_tensor("large", {101, 97, 113}, random));
    if (round % 6 == 1) tensors.push_back(random_tensor("tall", {100'003, 11}, random));
    Tensors expected;
    for (const SampleTensor& tensor : tensors) expected[tensor.path.back()] = tensor.bytes;
    save(sample_dcp(tensors));
    EXPECT_TRUE(exported({"--shard-size", round % 2 == 0 ? "5GB" : "2KB"}) == expected) << round;
  }
}

TEST_F(Export, ReadsEachOfManyRanksOnceAndSkipsTheMoments) {
  constexpr std::uint64_t kRanks = 300;
  std::vector<SampleTensor> tensors;
  for (const char* part : {"model", "optimizer"}) {
    for (const char* name : {"a.weight", "b.weight", "c.weight"}) {
      SampleTensor& tensor = tensors.emplace_back(
          SampleTensor{{part, name}, {1200, kRanks}, noise(4800 * kRanks, tensors.size())});
      for (std::size_t rank = 0; rank < kRanks; ++rank)
        tensor.chunks.push_back({{0, rank}, {1200, 1}, rank});
    }
  }
  save(sample_dcp(tensors));
  site.adjust_caller = [](Caller& caller) { caller.limits.open_files = 256; };
  count_reads();
  const std::size_t open_before = count_open_descriptors();
  std::size_t most_open = 0;
  site.spy.before = [&](const Request& request) {
    if (request.op == Op::kReadVector) most_open = std::max(most_open, count_open_descriptors());
    return Spy::Answer();
  };

  EXPECT_TRUE(exported()["c.weight"] == tensors[2].bytes);
  EXPECT_LE(reads, kRanks + 8);  // A new run is also known by a sample of its files.
  EXPECT_LE(bytes_read, kRanks * (3 * 5600 + page_bytes()));
  EXPECT_LT(most_open - std::min(most_open, open_before), 200);

  count_reads();
  EXPECT_EQ(run().out, site / kExported + "\n");
  EXPECT_EQ(reads, 0);
}

TEST(LargeDcpMetadata, IsParsedAgainIfOneByteDiffers) {
  const std::string padding(60'000, 'k');
  for (const std::int64_t length : {5, 5, 6}) {
    std::vector<DcpItem> items;
    for (int i = 0; i < 40; ++i)
      items.push_back({padding + std::to_string(i), "a.distcp", 0, length});
    EXPECT_EQ(read_dcp_metadata(MemoryBytes(sample_dcp_metadata(items))).shards["a.distcp"],
              length);
  }
}

TEST_F(Export, ResumesInsideATensor) {
  const SampleTensor tensor{{"w"}, {2'200'000}, noise(8'800'000), {{{0}, {2'200'000}}}};
  save(sample_dcp({tensor}));
  site.spy.after = [&](const Request& request) {
    if (request.op == Op::kWrite && request.size == kPieceBytes) site.stop_reason = "told to";
  };
  EXPECT_NE(run({"--jobs", "1"}).exit_code, 0);
  site.stop_reason.reset();
  count_reads();

  EXPECT_TRUE(exported()["w"] == tensor.bytes);
  EXPECT_LT(bytes_read, tensor.bytes.size() - kPieceBytes / 2);
}

TEST_F(Export, GoesToARemote) {
  site.add_remote(FakeRemote::kObjectStore);
  save(small_dcp());
  const CommandResult result = run({"--to", "far:work"});
  ASSERT_EQ(result.exit_code, 0) << result.err;
  EXPECT_EQ(site.remote->get("/work/checkpoints/ft/step-1-safetensors"), small_export())
      << result.out;
}

TEST_F(Export, RefusesChunksThatDoNotMakeUpTheTensor) {
  const auto with = [](const SampleChunk& second) {
    return sample_dcp({{{"w"}, {4, 4}, noise(64), {{{0, 0}, {2, 4}}, second}}});
  };
  save(with({{3, 0}, {1, 4}}));
  expect_refusal(4, "leave a gap");
  save(with({{1, 0}, {2, 4}}));  // The count of elements is right.
  expect_refusal(4, "overlap in part");
  save(with({{3, 0}, {2, 4}}));
  expect_refusal(4, "lies outside");
}

TEST_F(Export, RefusesAChunkThatIsNotWhereTheMetadataSays) {
  for (const bool has_lost_its_end : {false, true}) {
    Sample files = sample_dcp({{{"w"}, {8}, noise(32), {{{0}, {4}}, {{4}, {4}}}}});
    std::string& shard = files["__0_0.distcp"];
    shard.replace(has_lost_its_end ? shard.size() - 30 : shard.size() / 2, 30, 30, '\0');
    save(files);
    expect_refusal(4, "has a chunk at byte");
  }
}

TEST_F(Export, AsksWhichPartIsTheModel) {
  save(sample_dcp(
      {{{"model", "fc.weight"}, {}, "aaaa", {{}}}, {{"ema", "fc.weight"}, {}, "bbbb", {{}}}}));
  expect_refusal(2, "choose with --key: ema, model");
  expect_refusal(2, "no tensors under 'net'", {"--key", "net"});
  EXPECT_EQ(exported({"--key", "ema"}), (Tensors{{"fc.weight", "bbbb"}}));
  EXPECT_EQ(exported({"--key", "model.fc"}), (Tensors{{"weight", "aaaa"}}));
}

TEST_F(Export, AsksWhichFileHoldsTheModel) {
  const std::string state = py::dict({{"fc.weight", sample_view("0", {1}, {1})}});
  save({{"generator.pt", sample_archive(state, {"gggg"})},
        {"discriminator.pt", sample_archive(state, {"dddd"})},
        {"optimizer.pt", sample_archive(state, {"oooo"})}});
  expect_refusal(2, "choose with --key: discriminator.pt, generator.pt\n");
  EXPECT_EQ(exported({"--key", "generator.pt"}), (Tensors{{"fc.weight", "gggg"}}));
  EXPECT_EQ(exported({"--key", "discriminator.pt:fc"}), (Tensors{{"weight", "dddd"}}));
}

TEST_F(Export, TakesNoPartOfAModelForTheWhole) {
  const std::string file =
      sample_archive(py::dict({{"fc.weight", sample_view("0", {1}, {1})}}), {"gggg"});
  save({{"model_tp_rank0.pt", file}, {"model_tp_rank1.pt", file}});
  expect_refusal(2, "its own part of the model", {"--key", "model_tp_rank0.pt"});
  save({{"model.pt", file}, {"adapter_config.json", "{}"}, {"adapter_model.bin", file}});
  expect_refusal(2, "it holds an adapter");
  save({{"model_rank0.pt", file}, {"model_rank1.pt", file}});
  EXPECT_THAT(run({"--key", "model_rank0.pt"}).err, HasSubstr("is one rank's file"));
}

TEST_F(Export, NamesTheKeyThatRemovesAWrapper) {
  save(sample_dcp({{{"model", "_orig_mod.fc.weight"}, {}, "aaaa", {{}}}}));
  EXPECT_THAT(run().err, HasSubstr("add --key model._orig_mod\n"));
  EXPECT_EQ(exported({"--key", "model._orig_mod"}), (Tensors{{"fc.weight", "aaaa"}}));
}

TEST_F(Export, RefusesWhatIsPastItsLimitsOrOutsideItsStorage) {
  const auto save_value = [&](const std::string& value) {
    save({{"model.pt", sample_archive(py::dict({{"fc.weight", value}}), {"wwww"})}});
  };
  save_value(sample_view("0", {2}, {1}));
  expect_refusal(4, "larger than its data");
  save_value(sample_view("0", {1}, {1}, 1));
  expect_refusal(4, "larger than its data");
  save_value(sample_view("0", {1 << 30, 1 << 30, 1 << 30}, {0, 0, 0}));
  expect_refusal(2, "too large");
  save_value(sample_view("0", Extents(9, 1), Extents(9, 1)));
  expect_refusal(2, "more than 8 dimensions");
  save_value(py::call("torch._utils._rebuild_sparse_tensor", {}));
  expect_refusal(2, "not a plain array");
  save_value("}q\1" + py::text("again") + "h\1s");  // A dict that holds itself.
  expect_refusal(2, "no tensors");
}

TEST_F(Export, AnOverflowIsAnErrorAndLeavesNoDraft) {
  const std::string large = little_endian_bytes(std::bit_cast<std::uint32_t>(65520.0F), 4);
  save(sample_dcp({{{"a.w"}, {}, large, {{}}}}));
  expect_refusal(2, "the tensor 'a.w' has a value that overflows torch.float16",
                 {"--dtype", "fp16"});
  EXPECT_EQ(exported({"--dtype", "bf16"}), (Tensors{{"a.w", "\x80\x47"}}));
}

TEST_F(Export, JoinsZeroRanksAndRefusesOtherParallelism) {
  const char* tag = "scratch/runs/ft/global_step1";
  save(
      sample_zero3(noise(20), 2,
                   {{"checkpoint_parallel_dimensions", py::dict({{"tp_degree", py::integer(2)}})}}),
      tag);
  expect_refusal(2, "tensor, pipeline or sequence parallelism");
  save(sample_zero3(noise(20), 2,
                    {{"param_shapes", py::list({py::dict({{"w", py::tuple({py::integer(9)})}})})}}),
       tag);
  expect_refusal(4, "do not fit the shapes");
  for (const std::size_t ranks : {1, 2, 3, 7}) {
    save(sample_zero3(noise(20, ranks), ranks), tag);
    EXPECT_EQ(exported(), (Tensors{{"w", noise(20, ranks)}}));
  }
}

TEST_F(Export, StartsOverIfARankIsSavedAgainMeanwhile) {
  const auto with = [](std::uint64_t seed) {
    return sample_dcp({{{"w"}, {2}, noise(8, seed), {{{0}, {1}, 0}, {{1}, {1}, 1}}}});
  };
  save(with(1));
  bool is_saved_again = false;
  site.spy.after = [&](const Request& request) {
    if (request.op == Op::kReadVector && !std::exchange(is_saved_again, true)) save(with(2));
  };
  EXPECT_EQ(exported(), (Tensors{{"w", noise(8, 2)}}));
}

TEST_F(Export, AMutatedCheckpointIsExportedOrRefused) {
  std::mt19937_64 random(::testing::UnitTest::GetInstance()->random_seed());
  for (int round = 0; round < (is_long_form() ? 3000 : 20); ++round) {
    Sample files = round % 2 == 0 ? small_dcp() : sample_zero3(noise(20), 2);
    std::string& bytes =
        std::next(files.begin(), static_cast<int>(random() % files.size()))->second;
    const std::size_t size = bytes.size();
    bytes = fuzz::mutated(bytes, bytes, random);
    bytes.resize(size);
    save(files);
    erase_tree(site / "work/checkpoints");
    const CommandResult result = run({"--force"});
    EXPECT_THAT(result.exit_code, ::testing::AnyOf(0, 2, 3, 4, 5)) << round << result.err;
  }
}

template <typename Float>
bool fits_in(const char* dtype, Float value) {
  std::array<std::byte, 4> out{};
  return convert_elements(*find_dtype(sizeof value == 8 ? "F64" : "F32"),
                          std::as_bytes(std::span(&value, 1)).data(), 1, *find_dtype(dtype),
                          out.data(), 1);
}

TEST(Conversion, OverflowBeginsWhereRoundingGivesInfinity) {
  EXPECT_TRUE(fits_in("F16", std::nextafter(65520.0F, 0.0F)));
  EXPECT_FALSE(fits_in("F16", -65520.0F));
  EXPECT_TRUE(fits_in("BF16", std::bit_cast<float>(0x7f7f7fff)));
  EXPECT_FALSE(fits_in("BF16", std::bit_cast<float>(0x7f7f8000)));
  EXPECT_TRUE(fits_in("F32", 3.4e38));
  EXPECT_FALSE(fits_in("F32", 3.5e38));
  EXPECT_TRUE(fits_in("F16", std::numeric_limits<double>::infinity()));
  EXPECT_TRUE(fits_in("BF16", std::numeric_limits<float>::quiet_NaN()));
}

}  // namespace
}  // namespace stage
