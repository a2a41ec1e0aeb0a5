#include "core/formats/tensors.h"

#include <gmock/gmock.h>

#include "support/containers.h"

namespace stage {
namespace {

using ::testing::ElementsAre;

TensorMap map_of(const std::string& name, const std::string& content) {
  return map_tensors(name, MemoryBytes(content));
}

TEST(TensorMap, OfSafetensorsHasEachDtypeInTheOrderOfTheFile) {
  const std::string file = safetensors_with_header(
      R"({"z":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]},
          "y":{"dtype":"F8_E4M3","shape":[3],"data_offsets":[4,7]},
          "x":{"dtype":"F32","shape":[1],"data_offsets":[7,11]},
          "w":{"dtype":"I64","shape":[1],"data_offsets":[11,19]},
          "v":{"dtype":"C64","shape":[1],"data_offsets":[19,27]},
          "u":{"dtype":"BOOL","shape":[1],"data_offsets":[27,28]},
          "t":{"dtype":"NEW","shape":[1],"data_offsets":[28,30]}})",
      30);
  const std::uint64_t data = file.size() - 30;
  EXPECT_THAT(map_of("m.safetensors", file),
              ElementsAre(TensorSpan{data, 4, {2, true}}, TensorSpan{data + 4, 3, {1, true}},
                          TensorSpan{data + 7, 4, {4, true}}, TensorSpan{data + 11, 8, {8, false}},
                          TensorSpan{data + 19, 8, {4, true}}, TensorSpan{data + 27, 1, {1, false}},
                          TensorSpan{data + 28, 2, {}}));
}

TEST(TensorMap, OfGgufEndsWithTheFile) {
  const std::string file = sample_gguf();
  const TensorMap map = map_of("m.gguf", file);
  ASSERT_EQ(map.size(), 2);
  EXPECT_EQ(map[0].element, (Element{4, true}));
  EXPECT_EQ((map[1].offset + map[1].size + 31) / 32 * 32, file.size());
}

TEST(TensorMap, OfAZipHasItsMembersBorders) {
  const std::string file = sample_zip({{"a", "12345"}, {"b", "678"}});
  const std::uint64_t second = file.find("12345") + 5;
  EXPECT_THAT(map_of("m.pt", file), ElementsAre(TensorSpan{0, second}, TensorSpan{second, 3}));
}

TEST(TensorMap, OfWhatIsDamagedOrUnknownIsEmpty) {
  EXPECT_THAT(map_of("m.safetensors", sample_safetensors() + "x"), ElementsAre());
  EXPECT_THAT(map_of("m.gguf", sample_gguf().substr(0, 40)), ElementsAre());
  EXPECT_THAT(map_of("m.bin", "text"), ElementsAre());
}

}  // namespace
}  // namespace stage
