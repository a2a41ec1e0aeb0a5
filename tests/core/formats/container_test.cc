#include "core/formats/container.h"

#include <gmock/gmock.h>
#include <zstd.h>

#include <algorithm>
#include <random>

#include "core/formats/dcp.h"
#include "core/formats/ocdbt.h"
#include "core/formats/pickle.h"
#include "core/formats/safetensors.h"
#include "core/formats/tensor_bundle.h"
#include "core/formats/zarr.h"
#include "core/formats/zip.h"
#include "core/layouts/samples.h"
#include "io/base/error.h"
#include "support/containers.h"
#include "support/scenarios.h"

namespace stage {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::StartsWith;

constexpr std::uint64_t kGiB = 1 << 30;

std::string u32(std::uint64_t number) { return little_endian_bytes(number, 4); }
std::string u64(std::uint64_t number) { return little_endian_bytes(number, 8); }

std::string verdict(const ContainerCheck& check) {
  if (check.soundness == Soundness::kSound) return "sound";
  return (check.soundness == Soundness::kDamaged ? "damaged: " : "unknown: ") + check.why;
}

std::string verdict(const std::string& name, const std::string& content) {
  return verdict(check_container(name, MemoryBytes(content)));
}

auto damaged(const char* why) { return testing::AllOf(StartsWith("damaged: "), HasSubstr(why)); }
auto unknown(const char* why) { return testing::AllOf(StartsWith("unknown: "), HasSubstr(why)); }

std::string patched(std::string content, std::size_t offset, const std::string& bytes) {
  return content.replace(offset, bytes.size(), bytes);
}

// A large file with zeros between its head and its tail.
class SparseBytes final : public Bytes {
 public:
  SparseBytes(std::string head, std::uint64_t zeros, std::string tail = {})
      : head_(std::move(head)), tail_(std::move(tail)), tail_offset_(head_.size() + zeros) {}

  std::uint64_t size() const override { return tail_offset_ + tail_.size(); }
  std::string read(std::uint64_t offset, std::size_t count) const override {
    std::string part;
    for (std::uint64_t at = offset; at < size() && part.size() < count; ++at) {
      part += at < head_.size() ? head_[at] : at >= tail_offset_ ? tail_[at - tail_offset_] : '\0';
    }
    return part;
  }

 private:
  std::string head_;
  std::string tail_;
  std::uint64_t tail_offset_;
};

TextPairs samples() {
  const std::string weights = py::dict({{"weight", py::tensor("0", 4)}});
  return {
      {"model.safetensors", sample_safetensors({"a", "b"})},
      {"model.safetensors.index.json", sample_shard_index({{"a", "1.safetensors"}})},
      {"optimizer.pt", sample_torch_zip(weights)},
      {"epoch=1.ckpt", sample_zip({{"a/data.pkl", py::dumps(weights)}, {"a/data/0", "w"}})},
      {"old.pth", sample_old_torch()},
      {"old.bin", sample_old_torch()},
      {"plain.pdparams", py::dumps(py::object("a.B", {{"w", py::text(std::string(99, 'w'))}}))},
      {"array.npy", sample_npy()},
      {"agent.zip", sample_zip({{"data", "{}"}})},
      {"model.keras", sample_keras_zip()},
      {"arrays.npz", sample_zip({{"a.npy", "a"}})},
      {"nested.npz", sample_zip({{"a", sample_zip({{"b", "b"}})}, {"c", sample_zip({}, true)}})},
      {"model.gguf", sample_gguf({{}, {.type = 8, .elements = 32, .bytes = 34}})},
      {"0.h5", sample_hdf5(0)},
      {"1.h5", sample_hdf5(1, 512)},
      {"2.hdf5", sample_hdf5(2, 1024)},
      {"3.weights.h5", sample_hdf5(3)},
      {"old.keras", sample_hdf5()},
      {"manifest.ocdbt", sample_ocdbt_manifest()},
      {"ckpt-1.index", sample_bundle_index({{"a", 0, 0, 8}, {"ab", 1, 0, 4}}, 2)},
      {".metadata", sample_dcp_metadata({{"model.w", "__0_0.distcp", 0, 10}})},
  };
}

TEST(Containers, AreKnownByName) {
  for (const char* name : {"a/b.pth", "x.pth.tar", "run/.metadata", "__12.metadata", "r.pkl",
                           "m.safetensors.index.fp16.json", "m.bin.index.fp16.json",
                           "m.safetensors.fp16.index.json"}) {
    EXPECT_TRUE(may_be_container(name)) << name;
  }
  for (const char* name :
       {"config.json", "__0_0.distcp", "a.bin.metadata", "pt", "a.tar", "", "a/._m.safetensors",
        "._m.bin.index.json", "m.index.json", "m.bin.a.json", "m.bin.index.a/b.json"}) {
    EXPECT_FALSE(may_be_container(name)) << name;
    EXPECT_THAT(verdict(name, ""), StartsWith("unknown"));
  }
}

TEST(Containers, AreSoundWholeAndDamagedWhereverTheyAreCut) {
  for (const auto& [name, content] : samples()) {
    EXPECT_EQ(verdict(name, content), "sound") << name;
    for (std::size_t length = 0; length < content.size(); ++length) {
      const bool lacks_only_padding = name == "model.gguf" && length >= content.size() - 30;
      ASSERT_THAT(verdict(name, content.substr(0, length)),
                  StartsWith(lacks_only_padding ? "unknown" : "damaged"))
          << name << " at " << length;
    }
  }
}

TEST(Containers, AreNotSoundWithAByteTooMany) {
  for (const auto& [name, content] : samples()) {
    // Python reads a pickle up to its last opcode and no further.
    if (name != ".metadata") {
      EXPECT_NE(verdict(name, content + 'x'), "sound") << name;
    }
  }
}

TEST(Containers, GiveAVerdictWhateverIsChanged) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const auto& [name, content] : samples()) {
    std::size_t refusals = 0;
    for (std::size_t offset = 0; offset < content.size(); ++offset) {
      for (const std::string& bytes :
           {std::string(1, static_cast<char>(content[offset] ^ 1)),
            std::string(1, static_cast<char>(random())), u64(0), u64(~0ULL), u64(1ULL << 63)}) {
        const ContainerCheck check =
            check_container(name, MemoryBytes(patched(content, offset, bytes)));
        ASSERT_EQ(check.why.empty(), check.soundness == Soundness::kSound) << name << offset;
        refusals += check.why.empty() ? 0 : 1;
      }
    }
    EXPECT_GT(refusals, 0) << name;
  }
}

TEST(Containers, NameAnLfsPointerAndAnEmptyFile) {
  for (const auto& [name, content] : samples()) {
    EXPECT_THAT(verdict(name, sample_lfs_pointer()), damaged("Git LFS pointer")) << name;
    EXPECT_EQ(verdict(name, ""), "damaged: is empty") << name;
  }
}

TEST(Containers, NameWhatAServerSentInTheirPlace) {
  for (const char* page :
       {"<!DOCTYPE html>\n<html></html>", "\xef\xbb\xbf \r\n<!-- a --><HTML lang=en>",
        "<?xml version=\"1.0\"?>\n<Error><Code>AccessDenied</Code></Error>",
        R"({"error": {"code": 403}})", R"( {"message": "Not Found", "status": "404"})",
        "Entry not found", "404: Not Found\n"}) {
    TextPairs files = samples();
    files.emplace_back("model.onnx", "");
    for (const auto& [name, content] : files) {
      EXPECT_THAT(verdict(name, page), damaged("web page")) << name << page;
    }
  }
  EXPECT_EQ(verdict("a.h5", patched(sample_hdf5(0, 512), 0, "<html>")), "sound");
}

TEST(Containers, DoNotRefuseOtherText) {
  for (const std::string& text : std::vector<std::string>{
           "/opt/lib\nimport site\n", "forbidden_fruit\n", "error: 1\nloss: 2\n", "<unk>\n<s>\n",
           "<header>", "<?xml version=\"1.0\"?><net/>", R"({"error": 0.1})",
           R"({"errors": [1], "a": "b"})", R"({"message": "hello", "label": 1})",
           "<html>" + std::string(9 << 20, 'a')}) {
    for (const char* name : {"a.bin", "a.pth", "a.index", "a.state", "a.zip", "a.npy"}) {
      EXPECT_THAT(verdict(name, text), StartsWith("unknown")) << name << text.substr(0, 50);
    }
  }
  EXPECT_THAT(verdict("a.state", ""), StartsWith("unknown"));
}

TEST(Containers, CostFewSmallReads) {
  constexpr std::size_t kPayload = 8 << 20;
  const std::vector<std::tuple<std::string, std::string, std::size_t>> cases = {
      {"a.safetensors", sample_safetensors({"a"}, kPayload / 4), 1},
      {"a.pt", sample_torch_zip(py::tensor("0", kPayload / 4), kPayload), 2},
      {"old.pt", sample_old_torch(py::tensor("0", kPayload / 4), kPayload / 4), 1},
      {"a.pkl", py::dumps(py::text(std::string(kPayload, 'w'))), 2},
      {"small.pt", sample_torch_zip(), 1},
      {"a.gguf", sample_gguf({{.elements = kPayload / 4, .bytes = kPayload}}), 1},
      {"a.h5", sample_hdf5(0, 4096), 1},
  };
  for (const auto& [name, content, reads] : cases) {
    const MemoryBytes bytes(content);
    EXPECT_EQ(verdict(check_container(name, bytes)), "sound") << name;
    EXPECT_EQ(bytes.reads(), reads) << name;
    EXPECT_LT(bytes.bytes_read(), 100'000) << name;
  }
}

TEST(Containers, TellFailingStorageFromAFileThatShrinks) {
  struct Unsteady final : Bytes {
    bool fails = false;
    std::uint64_t size() const override { return 1000; }
    std::string read(std::uint64_t /*offset*/, std::size_t /*count*/) const override {
      if (fails) throw Error(Failure::kIo, "the server is gone");
      return "PK";
    }
  } bytes;
  EXPECT_THAT(verdict(check_container("a.pt", bytes)), damaged("shrank"));
  bytes.fails = true;
  EXPECT_THROW(check_container("a.pt", bytes), Error);
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
         R"(],"data_offsets":[)" + offsets + "]}";
}

std::string safetensors_verdict(const std::string& entries, std::size_t data_bytes) {
  return verdict("a.safetensors", safetensors_with_header("{" + entries + "}", data_bytes));
}

TEST(Safetensors, ListsItsTensors) {
  const SafetensorsHeader header = read_safetensors(MemoryBytes(sample_safetensors({"b", "a"})));
  EXPECT_THAT(header.tensors, ElementsAre("a", "b"));
  EXPECT_EQ(header.check.tensor_bytes, 32);
}

TEST(Safetensors, ShowsAnEmptyAdapter) {
  const MemoryBytes bytes(sample_safetensors({}));
  ASSERT_EQ(bytes.size(), 40);
  const ContainerCheck check = check_container("adapter_model.safetensors", bytes);
  EXPECT_EQ(verdict(check), "sound");
  EXPECT_EQ(check.tensor_bytes, 0);
}

TEST(Safetensors, TakesScalarsEmptyTensorsAndSubByteTypes) {
  EXPECT_EQ(
      safetensors_verdict(entry("s", "F64", "", "0,8") + "," + entry("z", "F32", "0,3", "0,0") +
                              "," + entry("n", "F4", "2,3", "8,11"),
                          11),
      "sound");
}

TEST(Safetensors, MayHaveSpaceBeforeItsHeader) {
  const std::string header = " \n\t{" + entry("a", "U8", "4", "0,4") + "}";
  EXPECT_EQ(verdict("a.safetensors", safetensors_with_header(header, 4)), "sound");
}

TEST(Safetensors, NamesEachFault) {
  const std::string first = entry("a", "U8", "4", "0,4");
  EXPECT_EQ(safetensors_verdict(first, 3), "damaged: is 1 byte short");
  EXPECT_EQ(safetensors_verdict(first, 6), "damaged: is 2 bytes too long");
  EXPECT_THAT(safetensors_verdict(first + "," + first, 4), damaged("lists 'a' twice"));
  EXPECT_THAT(safetensors_verdict(first + "," + entry("b", "U8", "4", "5,9"), 9), damaged("hole"));
  EXPECT_THAT(safetensors_verdict(first + "," + entry("b", "U8", "4", "3,7"), 7),
              damaged("overlap"));
  EXPECT_THAT(safetensors_verdict(entry("a", "F16", "4", "0,4"), 4), damaged("dtype and shape"));
  EXPECT_THAT(safetensors_verdict(entry("a", "F4", "3", "0,1"), 1), damaged("dtype and shape"));
  EXPECT_THAT(safetensors_verdict(entry("a", "U8", "4294967296,4294967296", "0,0"), 0),
              damaged("no file can have"));
  for (const char* offsets : {"4,0", "0", "-4,0", "0,4.0", "0,4,8"}) {
    EXPECT_THAT(safetensors_verdict(entry("a", "U8", "4", offsets), 4), damaged("malformed entry"));
  }
  EXPECT_THAT(safetensors_verdict(R"("a":7)", 0), damaged("malformed entry"));
  EXPECT_THAT(verdict("a.safetensors", std::string(100, '\0')), damaged("does not begin"));
}

TEST(Safetensors, AnUnknownDtypeDoesNotHideAWrongSize) {
  EXPECT_THAT(safetensors_verdict(entry("a", "F3", "8", "0,3"), 3), unknown("dtype 'F3'"));
  EXPECT_THAT(safetensors_verdict(entry("a", "F3", "8", "0,3"), 2), damaged("1 byte short"));
}

TEST(Safetensors, IsUnknownPastItsBounds) {
  EXPECT_THAT(verdict(read_safetensors(SparseBytes(u64(kGiB) + "{", 2 * kGiB)).check),
              unknown("bytes of header"));
  EXPECT_THAT(safetensors_verdict(R"("a":)" + std::string(100'000, '['), 0), unknown("too deep"));
}

TEST(ShardIndex, GroupsTensorsByFile) {
  const MemoryBytes bytes(sample_shard_index({{"c", "1"}, {"b", "sub/2"}, {"a", "./1"}}));
  EXPECT_THAT(read_shard_index(bytes).shards,
              ElementsAre(Pair("1", ElementsAre("a", "c")), Pair("sub/2", ElementsAre("b"))));
}

TEST(ShardIndex, RefusesWhatLeavesItsFolderOrMapsNothing) {
  for (const char* file : {"../a", "/a", "a/../../b", "", ".", "..", "a\\u0000b"}) {
    const ShardIndex index =
        read_shard_index(MemoryBytes(sample_shard_index({{"a", "fine"}, {"b", file}})));
    EXPECT_THAT(verdict(index.check), damaged("not in its folder")) << file;
    EXPECT_TRUE(index.shards.empty());
  }
  EXPECT_THAT(verdict("a.bin.index.json", sample_shard_index({})), damaged("no tensor"));
  EXPECT_THAT(verdict("a.bin.index.json", R"({"weight_map":{"a":1}})"), damaged("no file"));
  EXPECT_THAT(verdict(read_shard_index(SparseBytes("{", kGiB)).check), unknown("more than"));
}

TEST(Zip, ListsAndReadsMembers) {
  for (const bool is_zip64 : {false, true}) {
    const MemoryBytes bytes(sample_zip({{"a", "one"}, {"b/c", "three"}}, is_zip64));
    const ZipDirectory zip = read_zip(bytes);
    ASSERT_EQ(zip.members.size(), 2);
    const auto found = std::ranges::find(zip.members, "b/c", &ZipMember::name);
    ASSERT_NE(found, zip.members.end());
    ZipMember member = *found;
    EXPECT_EQ(read_zip_member(bytes, member, 5), "three");
    EXPECT_EQ(read_zip_member(bytes, member, 4), std::nullopt);
    member.header_offset = 0;
    EXPECT_EQ(read_zip_member(bytes, member, 5), std::nullopt);
  }
}

TEST(Zip, MayEndWithTheLongestComment) {
  const std::string zip = sample_zip({{"a", "a"}}, true);
  EXPECT_EQ(verdict("a.npz", patched(zip, zip.size() - 2, "\xff\xff") + std::string(0xffff, 'c')),
            "sound");
}

TEST(Zip, RefusesAMemberThatHasNoRoom) {
  const std::string zip = sample_zip({{"a", "one"}, {"b", "two"}});
  for (const std::size_t record : {zip.find("PK\1\2"), zip.rfind("PK\1\2")}) {
    EXPECT_THAT(verdict("a.npz", patched(zip, record + 20, u32(4) + u32(4))), damaged("no room"));
  }
}

TEST(Zip, MayBeLargerThanFourGiB) {
  const std::string zip = sample_zip({{"a", ""}}, true);
  const std::size_t start = zip.find("PK\1\2");
  constexpr std::uint64_t kSize = 5 * kGiB;
  std::string tail = patched(zip.substr(start), 46 + 1 + 4, u64(kSize) + u64(kSize));
  const std::size_t end = tail.find("PK\6\6");
  tail = patched(patched(tail, end + 48, u64(start + kSize)), end + 64, u64(start + kSize + end));
  const ZipDirectory directory = read_zip(SparseBytes(zip.substr(0, start), kSize, tail));
  ASSERT_EQ(verdict(directory.check), "sound");
  EXPECT_EQ(directory.members.at(0).size, kSize);
}

TEST(Zip, IsUnknownPastItsBounds) {
  const std::string zip = sample_zip({{"a", ""}}, true);
  EXPECT_THAT(verdict("a.npz", patched(zip, zip.find("PK\6\6") + 32, u64(kGiB))),
              unknown("members"));
  const std::string end = "PK\5\6" + u64(0) + u32(kGiB) + u32(0) + std::string(2, '\0');
  EXPECT_THAT(verdict(read_zip(SparseBytes("", kGiB, end)).check), unknown("bytes of zip"));
}

TEST(Zip, OfAnyProgramIsNotDamagedByWhatFollowsItsEnd) {
  EXPECT_THAT(verdict("a.zip", sample_zip({{"a", "a"}}) + "signature"), StartsWith("unknown"));
}

TEST(TorchFile, CountsItsTensors) {
  EXPECT_EQ(check_container("a.pt", MemoryBytes(sample_torch_zip(py::none(), 24))).tensor_bytes,
            24);
}

TEST(TorchFile, IsDamagedIfItWasClosedEarly) {
  EXPECT_THAT(verdict("a.pt", sample_torch_zip(py::list({py::tensor("0", 4), py::tensor("1", 4)}))),
              damaged("lacks the tensor data 'data/1'"));
  EXPECT_THAT(verdict("a.pt", sample_zip({{"a/version", "3"}})), damaged("lacks data.pkl"));
  EXPECT_THAT(verdict("a.pt", sample_zip({{"a/data.pkl", "\x80\x02}"}})), damaged("cut short"));
}

TEST(TorchFile, IsDamagedIfItsBeginningIsZeros) {
  EXPECT_THAT(verdict("a.pt", patched(sample_torch_zip(), 0, u64(0))), damaged("beginning"));
}

TEST(TorchFile, AnotherFormatIsUnknown) {
  for (const char* name : {"a.bin", "a.pt", "a.pkl", "a.ckpt"}) {
    for (const std::string& content :
         {std::string("Plain text"), std::string(100, '\0'), sample_safetensors(),
          sample_zip({{"a/b.txt", "b"}}), sample_zip({})}) {
      EXPECT_THAT(verdict(name, content), StartsWith("unknown")) << name << content;
    }
  }
}

TEST(TorchFile, HasItsStoragesCheckedBehindALargePayload) {
  const std::string payload = py::text(std::string(20 << 20, 'w'));
  const MemoryBytes bytes(sample_torch_zip(py::list({payload, py::tensor("1", 4)})));
  EXPECT_THAT(verdict(check_container("1.state", bytes)), damaged("'data/1'"));
  EXPECT_LT(bytes.bytes_read(), 200'000);
}

TEST(OldTorchFile, GivesItsValueAndCountsASharedStorageOnce) {
  const MemoryBytes bytes(sample_old_torch(
      py::dict({{"step", py::integer(7)}, {"a", py::tensor("0", 4)}, {"b", py::tensor("0", 4)}})));
  EXPECT_EQ(check_container("a.pt", bytes).tensor_bytes, 16);
  EXPECT_EQ(read_torch_pickle(bytes).root["step"].integer(), 7);
  std::string other = sample_old_torch();
  EXPECT_THAT(verdict("a.pt", patched(other, other.find("Float"), "Novel")), unknown("storage"));
}

TEST(OldTorchFile, MayBeATar) {
  const std::string tar = sample_tar(
      {{"sys_info", "s"}, {"pickle", "p"}, {"tensors", "t"}, {"storages", std::string(600, 'w')}});
  EXPECT_EQ(verdict("a.pth", tar), "sound");
  for (std::size_t length = 512; length < tar.size(); ++length) {
    ASSERT_THAT(verdict("a.pth", tar.substr(0, length)), damaged("cut short")) << length;
  }
  EXPECT_THAT(verdict("a.pth", sample_tar({{"pickle", "p"}})), damaged("interrupted"));
  EXPECT_THAT(verdict("a.bin", sample_tar({{"a.jpg", "j"}}).substr(0, 600)), unknown("not one"));
}

TEST(PlainPickle, IsNotDamagedByWhatOtherWritersAdd) {
  const std::string one = py::dumps(py::none());
  EXPECT_EQ(verdict("a.pkl", one + one), "sound");
  EXPECT_THAT(verdict("a.pkl", one + "\x80\x02Xraw"), unknown("other data"));
  const std::string array = py::object("joblib.numpy_pickle.NumpyArrayWrapper", {}) + "Xraw bytes";
  EXPECT_THAT(verdict("a.pkl", py::dumps(array)), unknown("other data"));
}

TEST(PlainPickle, IsDamagedIfItsEndIsZeros) {
  EXPECT_THAT(verdict("a.pkl", "\x80\x02}" + std::string(100, '\0')), damaged("cut short"));
}

TEST(PlainPickle, IsToldFromRawNumbersThatBeginLikeOne) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 5000; ++round) {
    std::string tokens = {'\x80', static_cast<char>(2 + round % 4)};
    for (int i = 0; i < 50; ++i) tokens += little_endian_bytes(random() % 50257, 2);
    ASSERT_THAT(verdict("train.bin", tokens), StartsWith("unknown")) << round;
  }
  EXPECT_THAT(verdict("a.bin", "\x80\x02}q\1Xcut"), damaged("cut short"));
  EXPECT_THAT(verdict("a.bin", "\x80\x04\x95" + u64(99) + "}\x94"), damaged("cut short"));
}

TEST(Npy, IsAsLongAsItsTypeAndShapeSay) {
  EXPECT_EQ(verdict("a.npy", sample_npy("<U3", "2,", 24)), "sound");
  EXPECT_EQ(verdict("a.npy", sample_npy("<f8", "", 8)), "sound");
  EXPECT_EQ(verdict("a.npy", sample_npy("|u1", "0, 5", 0)), "sound");
  EXPECT_EQ(verdict("a.npy", sample_npy("<i2", "10, 5", 98)), "damaged: is 2 bytes short");
  EXPECT_THAT(verdict("a.npy", sample_npy("|O", "100,", 9)), unknown("cannot be checked"));
}

TEST(ZarrChunk, IsSoundWholeAndDamagedWhereverItsZstdFrameIsCut) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto chunk_verdict = [](const std::string& chunk) {
    return verdict(check_zarr_chunk(MemoryBytes(chunk)));
  };
  for (const std::size_t size : {0, 100, 1000, 3'000'000}) {
    std::string array(size, '\0');
    for (std::size_t i = 0; i < size / 20; ++i) array[i] = static_cast<char>(random());
    std::string chunk(ZSTD_compressBound(size), '\0');
    chunk.resize(ZSTD_compress(chunk.data(), chunk.size(), array.data(), size, 1));
    EXPECT_EQ(chunk_verdict(chunk + chunk), "sound");
    EXPECT_THAT(chunk_verdict(chunk + "an index"), StartsWith("unknown"));
    for (std::size_t length = chunk.size() - 1; length >= 4;
         length -= 1 + random() % (1 + length / 50)) {
      ASSERT_THAT(chunk_verdict(chunk.substr(0, length)), damaged("cut short")) << length;
    }
  }
  EXPECT_THAT(chunk_verdict("\x1f\x8b\x08"), StartsWith("unknown"));
}

TEST(Keras, NeedsItsMembers) {
  const TextPairs all = {{"metadata.json", "{}"}, {"config.json", "{}"}, {"model.weights.h5", "w"}};
  for (std::size_t i = 0; i < all.size(); ++i) {
    TextPairs members = all;
    members.erase(members.begin() + static_cast<int>(i));
    EXPECT_EQ(verdict("a.keras", sample_zip(members)), "damaged: lacks " + all[i].first);
  }
}

TEST(Gguf, CountsItsTensors) {
  const MemoryBytes bytes(sample_gguf({{}, {.type = 12, .elements = 512, .bytes = 288}}));
  EXPECT_EQ(check_container("ggml-model.bin", bytes).tensor_bytes, 320);
  EXPECT_EQ(check_container("a.gguf", MemoryBytes(sample_gguf({}))).tensor_bytes, 0);
}

TEST(Gguf, ReadsALargeVocabularyInFewReads) {
  const MemoryBytes bytes(sample_gguf({{}}, 250'000));
  EXPECT_EQ(verdict(check_container("a.gguf", bytes)), "sound");
  EXPECT_EQ(bytes.reads(), 4);
}

TEST(Gguf, ChecksAnUnknownTypeByItsOffset) {
  const std::string file = sample_gguf({{}, {.type = 999}});
  EXPECT_THAT(verdict("a.gguf", file), unknown("type 999"));
  EXPECT_THAT(verdict("a.gguf", file.substr(0, file.size() - 32)), damaged("last tensor"));
}

TEST(Gguf, TellsACutQ2TensorFromOneOfTheFork) {
  const auto with_bytes = [](std::uint64_t bytes) {
    return verdict("a.gguf", sample_gguf({{.type = 42, .elements = 8192, .bytes = bytes}}));
  };
  EXPECT_EQ(with_bytes(128 * 18ULL), "sound");
  EXPECT_THAT(with_bytes(64 * 34ULL), unknown("fork"));
  EXPECT_THAT(with_bytes(100), damaged("short"));
}

TEST(Gguf, NamesEachFault) {
  EXPECT_THAT(verdict("a.gguf", sample_gguf({{.elements = 9}, {}})), damaged("overlap"));
  EXPECT_THAT(verdict("a.gguf", sample_gguf({{.type = 2}})), damaged("shape"));
  EXPECT_THAT(verdict("a.gguf", sample_gguf({{.elements = 1ULL << 62}})), damaged("no file can"));
  EXPECT_THAT(verdict("a.gguf", patched(sample_gguf(), 0, u64(0))), damaged("does not begin"));
  EXPECT_THAT(verdict("a.gguf", patched(sample_gguf(), 4, u32(4))), unknown("version"));
}

TEST(Gguf, IsUnknownPastItsBounds) {
  const std::string start = "GGUF" + u32(3) + u64(0) + u64(1) + u64(1) + "k";
  std::string nested = start + u32(9);
  for (int i = 0; i < 1000; ++i) nested += u32(9) + u64(1);
  EXPECT_THAT(verdict("a.gguf", nested), unknown("levels"));
  EXPECT_THAT(verdict(check_container("a.gguf", SparseBytes(start + u32(8) + u64(kGiB), 2 * kGiB))),
              unknown("bytes of header"));
}

TEST(Hdf5, NamesEachFault) {
  EXPECT_EQ(verdict("a.h5", sample_hdf5(2, 512).substr(0, 700)), "damaged: is 12 bytes short");
  EXPECT_THAT(verdict("a.h5", sample_hdf5() + "more"), damaged("not closed"));
  EXPECT_THAT(verdict("a.h5", patched(sample_hdf5(3), 11, "\1")), damaged("never closed"));
  EXPECT_THAT(verdict("a.h5", patched(sample_hdf5(2), 11, "\1")), unknown("open for writing"));
  EXPECT_THAT(verdict("a.h5", patched(sample_hdf5(0), 20, "\1")), unknown("open for writing"));
  EXPECT_THAT(verdict("a.h5", sample_hdf5(4)), unknown("version 4"));
}

TEST(Hdf5, MayHaveHadAUserBlockPutBeforeIt) {
  EXPECT_EQ(verdict("a.h5", std::string(1 << 16, 'u') + sample_hdf5()), "sound");
}

TEST(TensorBundle, GivesTheLeastSizeOfEachShard) {
  const BundleIndex index = read_bundle_index(MemoryBytes(
      sample_bundle_index({{"w/a", 0, 300, 5 * kGiB}, {"w/b", 0, 0, 300}, {"x", 2, 0, 7}}, 3)));
  EXPECT_THAT(index.shard_sizes, ElementsAre(5 * kGiB + 300, 0, 7));
  EXPECT_THAT(index.keys, ElementsAre("w/a", "w/b", "x"));
  EXPECT_EQ(index.check.tensor_bytes, 5 * kGiB + 307);
  EXPECT_EQ(bundle_shard_suffix(2, 3), ".data-00002-of-00003");
}

TEST(TensorBundle, NamesEachFault) {
  const std::string index = sample_bundle_index({{"key", 0, 0, 4}});
  EXPECT_THAT(verdict("a.index", patched(index, index.find("key"), "K")), damaged("checksum"));
  EXPECT_THAT(verdict("a.index", sample_bundle_index({{"a", 1, 0, 4}})), damaged("a shard"));
  EXPECT_THAT(verdict("a.index", sample_bundle_index({{"a", 0, ~0ULL, 4}})), damaged("no file"));
  EXPECT_THAT(verdict("a.index", sample_bundle_index({}, kGiB)), unknown("shards"));
  EXPECT_THAT(verdict("a.index", "The index of something else"), unknown("not the index"));
}

TEST(TensorBundle, PastItsLimitsIsUnknown) {
  const SparseBytes large("", kGiB, sample_bundle_index({}));
  EXPECT_THAT(verdict(read_bundle_index(large).check), unknown("134217728 bytes"));
  if (!is_long_form()) return;
  const std::vector<BundleTensor> tensors(2 << 20, {"k"});
  EXPECT_THAT(verdict("a.index", sample_bundle_index(tensors)), unknown("2097152 keys"));
}

std::string wide_varint(std::uint64_t number) {
  std::string bytes;
  for (int i = 0; i < 8; ++i, number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + '\0';
}

// A root with `children` entries that all lead to one leaf, which claims `leaf_bytes`.
std::string verdict_of_ocdbt(std::size_t children, const std::string& leaf,
                             std::uint64_t leaf_bytes) {
  using namespace std::string_literals;
  const auto zeros = [](std::size_t count) { return std::string(count, '\0'); };
  std::string body = "\1\1\1\0L"s + wide_varint(children) + zeros(5 * children - 1);
  for (std::size_t i = 0; i < children; ++i) body += wide_varint(leaf_bytes);
  const std::string root = sample::ocdbt_block("\x0c\xdb\x20\xde", body);
  const std::string manifest = sample::ocdbt_block(
      "\x0c\xdb\x3a\x2a", zeros(21) + "\1\1\0R\1\1\1\0\0"s + wide_varint(root.size()));
  const auto open = [&](const std::string& path) -> std::unique_ptr<Bytes> {
    if (path == "L" && leaf.size() < leaf_bytes)
      return std::make_unique<SparseBytes>("", leaf_bytes);
    return std::make_unique<MemoryBytes>(path == "L" ? leaf : path == "R" ? root : manifest);
  };
  return verdict(read_ocdbt_tree(open).check);
}

TEST(Ocdbt, PastItsLimitsIsUnknown) {
  using namespace std::string_literals;
  const auto leaf_with = [](std::size_t value_bytes) {
    return sample::ocdbt_block("\x0c\xdb\x20\xde", "\0\0\1\0"s + wide_varint(value_bytes) + '\0' +
                                                       std::string(value_bytes, 'v'));
  };
  const std::string small = leaf_with(1);
  EXPECT_EQ(verdict_of_ocdbt(2, small, small.size()), "sound");
  EXPECT_THAT(verdict_of_ocdbt(64 << 10, small, small.size()), unknown("65536 nodes"));
  EXPECT_THAT(verdict_of_ocdbt(1, small, kGiB), unknown("134217728 bytes in a node"));
  if (!is_long_form()) return;
  const std::string large = leaf_with(1 << 20);
  EXPECT_THAT(verdict_of_ocdbt(1000, large, large.size()), unknown("1073741824 bytes in its tree"));
}

TEST(Dcp, GivesTheLeastLengthOfEachShardAndTheKeys) {
  const DcpMetadata metadata = read_dcp_metadata(
      MemoryBytes(sample_dcp_metadata({{"optim.b", "__0_0.distcp", 10, 5},
                                       {"model.a", "__0_0.distcp", 0, 10},
                                       {"model.a", "__1_0.distcp", 1LL << 33, 1}})));
  EXPECT_THAT(metadata.shards,
              ElementsAre(Pair("__0_0.distcp", 15), Pair("__1_0.distcp", 8 * kGiB + 1)));
  EXPECT_THAT(metadata.keys, ElementsAre("model.a", "optim.b"));
}

TEST(Dcp, NamesEachFault) {
  EXPECT_THAT(verdict(".metadata", sample_dcp_metadata({{"a", "../b"}})), damaged("its folder"));
  EXPECT_THAT(verdict(".metadata", sample_dcp_metadata({{"a", "b", -1}})), damaged("negative"));
  EXPECT_THAT(verdict(".metadata", py::dumps(py::dict({}))), unknown("known way"));
  EXPECT_THAT(verdict(".metadata", "{}"), unknown("not a pickle"));
  EXPECT_THAT(verdict(read_dcp_metadata(SparseBytes("\x80\4", kGiB)).check), damaged("malformed"));
}

TEST(Dcp, FollowsReferencesToFileNamesAndAttributes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::map<std::string, std::size_t> memo;
  const auto shared = [&](const std::string& text) {
    const auto [known, is_new] = memo.emplace(text, memo.size());
    return is_new ? py::text(text) + "\x94" : "j" + u32(known->second);
  };
  std::map<std::string, std::uint64_t> lengths;
  std::string storage = "}";
  for (int batch = 0; batch < 50; ++batch) {
    storage += "(";
    for (int i = 0; i < 100; ++i) {
      const std::string file = "__" + std::to_string(random() % 600) + "_0.distcp";
      const auto offset = static_cast<std::int64_t>(random());
      lengths[file] = std::max<std::uint64_t>(lengths[file], offset + 9);
      storage += py::call("m.Index", {}) + py::call("m.Info", {}) + "}(";
      for (const std::string& part : {shared("relative_path"), shared(file), shared("offset"),
                                      py::integer(offset), shared("length"), py::integer(9)})
        storage += part;
      storage += "ub";
    }
    storage += "u";
  }
  const std::string other = py::dict({{"relative_path", py::text("not a shard")}});
  const MemoryBytes bytes(py::dumps(py::object("m.Metadata", {{"state_dict_metadata", py::dict({})},
                                                              {"planner_data", other},
                                                              {"storage_data", storage}})));
  EXPECT_EQ(read_dcp_metadata(bytes).shards, lengths);
}

TEST(Dcp, PastItsLimitIsUnknown) {
  std::string names;
  for (std::size_t i = 0; i <= 2 << 20; ++i) names += py::text(std::to_string(i));
  EXPECT_THAT(verdict(".metadata", py::dumps(names)), unknown("2097152 names"));
}

}  // namespace
}  // namespace stage
