#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "core/formats/pickle.h"
#include "core/formats/python_json.h"
#include "support/containers.h"

namespace stage {
namespace {

using namespace std::string_literals;
using nlohmann::json;

TEST(PythonJson, ReadsNumbersThatAreNotFinite) {
  const json value =
      parse_python_json(R"({"z": NaN, "a": [null, Infinity, -Infinity, -1], "s": "NaN \" null"})")
          .value();
  EXPECT_TRUE(std::isnan(value["z"].get<double>()));
  EXPECT_EQ(value["a"], json({nullptr, INFINITY, -INFINITY, -1}));
  EXPECT_EQ(value["s"], "NaN \" null");
}

TEST(PythonJson, TakesAByteOrderMarkAndHalfASurrogatePair) {
  EXPECT_EQ(parse_python_json("\xef\xbb\xbf[1]\n").value(), json({1}));
  EXPECT_EQ(parse_python_json(R"("\udc80 \ud83d\ude00 \ud83d \\udc80")").value(),
            "\ufffd \U0001f600 \ufffd \\udc80");
}

TEST(PythonJson, KeepsTheLaterOfTwoEqualKeys) {
  const JsonFile file = read_json_text(R"({"a": [NaN], "a": null})");
  EXPECT_EQ(file.root.dump(), R"({"a":null})");
  EXPECT_EQ(file.repeated_key, "a");
}

TEST(PythonJson, RefusesWhatIsCutOrMalformed) {
  const std::string whole = R"({"a": [NaN, -Infinity, "\ud83d\ude00\\"], "b": {"c": 1.5}})";
  ASSERT_TRUE(parse_python_json(whole).has_value());
  std::vector<std::string> texts = {"-NaN", "nan", "NaNa", "{NaN: 1}", "[1,]", "{} x", "{}\0\0"s};
  for (std::size_t i = 0; i < whole.size(); ++i) texts.push_back(whole.substr(0, i));
  for (const std::string& text : texts) {
    EXPECT_FALSE(parse_python_json(text).has_value()) << text;
    EXPECT_EQ(read_json_text(text).check.soundness, Soundness::kDamaged) << text;
  }
}

TEST(PythonJson, HasBounds) {
  const auto nested = [](std::size_t n) { return std::string(n, '[') + std::string(n, ']'); };
  EXPECT_TRUE(parse_python_json(nested(kMaxJsonDepth)).has_value());
  std::string wide = "[";
  for (std::size_t i = 0; i < kMaxJsonValues + 5; ++i) wide += "NaN,";
  for (const std::string& text : {nested(kMaxJsonDepth + 1), wide + "0]"}) {
    EXPECT_EQ(read_json_text(text).check.soundness, Soundness::kUnknown);
  }
}

Soundness json_soundness(const std::string& text) {
  return check_json(MemoryBytes(text)).soundness;
}

json random_json(std::mt19937& random, int depth) {
  const std::vector<json> scalars = {nullptr, true,     -7,    1ULL << 63,     -2.5e-300,
                                     "",      "a \" }", "\n}", "é\\\U0001f600"};
  if (depth == 0) return scalars[random() % scalars.size()];
  json value = random() % 2 == 0 ? json::array() : json::object();
  for (int i = 0; i < 6; ++i) {
    const json inner = random_json(random, i == 0 && random() % 2 == 0 ? 0 : depth - 1);
    value.is_array() ? value.push_back(inner) : value.push_back({std::to_string(random()), inner});
  }
  return value;
}

TEST(JsonFile, IsWholeHoweverItIsLaidOutAndDamagedWhereverItIsCut) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const int indent : {-1, 0, 1, 2}) {
    const json value = random_json(random, 6);
    const std::string text = value.dump(indent, ' ', indent == 0);
    ASSERT_GT(text.size(), 128 << 10);
    EXPECT_EQ(json_soundness(text + " \r\n"), Soundness::kSound);
    EXPECT_EQ(read_json_file(MemoryBytes(text)).root, value);
    for (int round = 0; round < 30; ++round) {
      // Just after a bracket, a cut looks most like an end.
      std::string cut = text.substr(0, text.find_last_of("]}", random() % (text.size() - 1)) + 1);
      ASSERT_EQ(check_json(MemoryBytes(cut)).why, "is cut short or is not JSON") << cut.size();
      cut.resize(text.size());
      ASSERT_EQ(json_soundness(cut), Soundness::kDamaged);
    }
  }
}

TEST(JsonFile, IsReadOnlyAtItsEndsIfTheyShowThatItIsWhole) {
  const json vocabulary = {{"vocab", std::vector<int>(100'000, 7)}};
  const MemoryBytes indented(vocabulary.dump(2) + "\n");
  EXPECT_EQ(check_json(indented).soundness, Soundness::kSound);
  EXPECT_EQ(indented.reads(), 2);
  const std::string open = R"({"a": )" + vocabulary.dump(2);
  EXPECT_EQ(json_soundness(open), Soundness::kDamaged);
  EXPECT_EQ(json_soundness(open + R"(, "unk": "x" })"), Soundness::kSound);
}

TEST(JsonFile, RefusesWhatIsNotUtf8OrNotANumber) {
  for (const char* text :
       {"\"\xc0\x80\"", "\"\xed\xa0\x80\"", "\"\xf4\x90\x80\x80\"", "\"\x80\"", "\"\xe2\x82\"",
        "\"\xe2", "\"\t\"", R"("\x")", R"("\u12g4")", "01", "1.", "-", "1e+", ".5"}) {
    EXPECT_EQ(json_soundness(text), Soundness::kDamaged) << text;
  }
}

TEST(JsonFile, AsksOnlyAboutElementsOfTheTopLevelsArrays) {
  const MemoryBytes bytes(R"({"step": 2, "log": [1, 2, [3]], "inner": {"log": [4]}, "z": [2]})");
  const auto keep = [](const json& root, const std::string& key, const json& element) {
    return key == "log" && (element == root.at("step") || element.is_array());
  };
  EXPECT_EQ(read_json_file(bytes, keep).root.dump(),
            R"({"inner":{"log":[4]},"log":[2,[3]],"step":2,"z":[]})");
}

TEST(JsonFile, BoundsOnlyWhatIsKept) {
  std::string text = R"({"log": [)";
  for (std::size_t i = 0; i < kMaxJsonValues; ++i) text += "0,";
  const MemoryBytes whole(text + "1]}");
  const auto keep = [](const json&, const std::string&, const json& row) { return row == 1; };
  EXPECT_EQ(read_json_file(whole, keep).root.dump(), R"({"log":[1]})");
  EXPECT_EQ(read_json_file(whole).check.why, past_json_bounds());
  EXPECT_EQ(read_json_file(MemoryBytes(text)).check.soundness, Soundness::kDamaged);
}

// What pickle.dumps gives with protocols 2, 4 and 5 for:
//
//   d = {"l": [1], "m": THE SAME LIST, "n": [-1, 300, 70000, -2**40, 2**70], "f": 0.5,
//        "t": (True, None), "o": OrderedDict(k="v"), "s": {1}, "me": d}
//
// The second also has "b": b"xy", and the third "b": bytearray(b"xy").
std::vector<std::string> pickles_from_python() {
  std::vector<std::string> pickles;
  for (const std::string hex :
       {"80027d71002858010000006c71015d71024b016158010000006d7103680258010000006e71045d7105284affff"
        "ffff4d2c014a701101008a060000000000ff8a09000000000000000040655801000000667106473fe000000000"
        "00005801000000747107884e86710858010000006f710963636f6c6c656374696f6e730a4f7264657265644469"
        "63740a710a2952710b58010000006b710c580100000076710d73580100000073710e635f5f6275696c74696e5f"
        "5f0a7365740a710f5d71104b016185711152711258020000006d6571136800752e",
        "80049599000000000000007d94288c016c945d944b01618c016d9468028c016e945d94284affffffff4d2c014a"
        "701101008a060000000000ff8a09000000000000000040658c016694473fe00000000000008c017494884e8694"
        "8c016f948c0b636f6c6c656374696f6e73948c0b4f726465726564446963749493942952948c016b948c017694"
        "738c0173948f94284b01908c026d659468008c0162944302787994752e",
        "800595a0000000000000007d94288c016c945d944b01618c016d9468028c016e945d94284affffffff4d2c014a"
        "701101008a060000000000ff8a09000000000000000040658c016694473fe00000000000008c017494884e8694"
        "8c016f948c0b636f6c6c656374696f6e73948c0b4f726465726564446963749493942952948c016b948c017694"
        "738c0173948f94284b01908c026d659468008c016294960200000000000000787994752e"}) {
    std::string& bytes = pickles.emplace_back();
    for (std::size_t i = 0; i < hex.size(); i += 2) {
      bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
    }
  }
  return pickles;
}

PickleValue parsed(const std::string& value) { return parse_pickle(py::dumps(value)).root; }
Soundness soundness_of(const std::string& text) { return parse_pickle(text).check.soundness; }

TEST(Pickle, ReadsWhatPythonWrites) {
  for (const std::string& text : pickles_from_python()) {
    const PickleValue root = parse_pickle(text).root;
    EXPECT_EQ(root["me"]["me"]["m"].item(0).integer(), 1);
    std::vector<double> numbers;
    for (const PickleValue& item : root["n"].items()) numbers.push_back(item.number().value());
    EXPECT_THAT(numbers, testing::ElementsAre(-1, 300, 70000, -0x1p40, 0x1p70));
    EXPECT_EQ(root["f"].number(), 0.5);
    EXPECT_EQ(root["t"].item(0).boolean(), true);
    EXPECT_EQ(root["t"].item(1).kind(), PickleKind::kNone);
    EXPECT_EQ(root["o"].class_name(), "collections.OrderedDict");
    EXPECT_EQ(root["o"]["k"].text(), "v");
    EXPECT_EQ(root["o"].entries().at(0).first.text(), "k");
    EXPECT_EQ(root["b"].text(), text[1] == 2 ? std::nullopt : std::optional("xy"s));
  }
}

TEST(Pickle, FindsAttributesAndArguments) {
  const PickleValue args = parsed(py::object(
      "transformers.TrainingArguments",
      {{"by_value", py::call("m.Strategy", {py::text("steps")})},
       {"by_name", py::call("__builtin__.getattr", {"cm\nStrategy\n", py::text("STEPS")})},
       {"twice", py::integer(1)},
       {"twice", py::integer(2)}}));
  EXPECT_EQ(args.class_name(), "transformers.TrainingArguments");
  EXPECT_EQ(args["by_value"].args().item(0).text(), "steps");
  EXPECT_EQ(args["by_name"].args().item(1).text(), "STEPS");
  EXPECT_EQ(args["twice"].integer(), 2);
  const std::string slots = py::tuple({py::none(), py::dict({{"a", py::integer(3)}})});
  EXPECT_EQ(parsed(py::call("m.Slotted", {}) + slots + "b")["a"].integer(), 3);
}

TEST(Pickle, AnswersAnyQuestionOfAnyKind) {
  for (const PickleValue& value : {PickleValue(), parsed(py::none()), parsed(py::text("ab")),
                                   parsed(py::real(1)), parsed(py::dict({}))}) {
    EXPECT_FALSE(value["a"]["b"].item(0).args().state().exists());
    EXPECT_FALSE(value.item(0).exists());
    EXPECT_EQ(value.integer(), std::nullopt);
    EXPECT_TRUE(value.entries().empty());
    EXPECT_EQ(value.class_name(), "");
  }
}

TEST(Pickle, KeepsTheOrderOfListsThatGrowInTurn) {
  std::string opcodes = "]q\1]q\2\x86";
  for (int i = 0; i < 100; ++i)
    opcodes += "h\1" + py::integer(i) + "a0h\2" + py::integer(-i) + "a0";
  const PickleValue root = parsed(opcodes);
  for (int i = 0; i < 100; ++i) {
    EXPECT_EQ(root.item(0).item(i).integer(), i);
    EXPECT_EQ(root.item(1).item(i).integer(), -i);
  }
}

TEST(Pickle, IsDamagedWhereverItIsCut) {
  for (const std::string& text : pickles_from_python()) {
    for (std::size_t length = 0; length < text.size(); ++length) {
      ASSERT_EQ(soundness_of(text.substr(0, length)), Soundness::kDamaged) << length;
    }
  }
}

TEST(Pickle, RefusesWhatPythonWould) {
  for (const char* opcodes : {"", "t", "h\1", "NNa", "}(Nu", "NNR", "N(0\x86", "N(\x85", "\xff"}) {
    EXPECT_EQ(soundness_of(py::dumps(opcodes)), Soundness::kDamaged) << opcodes;
  }
}

TEST(Pickle, IsUnknownInOtherProtocolsAndPastItsBounds) {
  for (const std::string& text :
       {"(dp0\n."s, "\x80\x06N."s, py::dumps("I1\n"), py::dumps("Nr\xff\xff\xff\xff"),
        py::dumps(std::string(5 << 20, '('))}) {
    EXPECT_EQ(soundness_of(text), Soundness::kUnknown) << text.substr(0, 10);
  }
  const std::string deep = py::dumps("N" + std::string(1'000'000, '\x85'));
  EXPECT_EQ(soundness_of(deep), Soundness::kSound);
  EXPECT_EQ(parse_pickle(deep, 1 << 20).check.soundness, Soundness::kUnknown);
}

TEST(Pickle, HasARootOrAReasonWhateverIsChanged) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const std::string& whole : pickles_from_python()) {
    for (int round = 0; round < 5000; ++round) {
      std::string text = whole;
      for (int i = 0; i < 2; ++i) text[random() % text.size()] = whole[random() % whole.size()];
      const Pickle pickle = parse_pickle(text);
      ASSERT_EQ(pickle.root.exists(), pickle.check.why.empty());
      for (const auto& [key, value] : pickle.root.entries()) {
        ASSERT_TRUE(key.exists() && value.exists());
      }
    }
  }
}

TEST(Pickle, IsReadFromATorchZipUpToALimit) {
  const MemoryBytes zip(sample_torch_zip(
      py::dict({{"global_step", py::integer(40)}, {"weight", py::tensor("0", 4)}})));
  const Pickle pickle = read_torch_pickle(zip);
  EXPECT_EQ(pickle.root["global_step"].integer(), 40);
  EXPECT_EQ(pickle.persistent_ids.at(0).item(2).text(), "0");
  EXPECT_EQ(read_torch_pickle(zip, 10).check.soundness, Soundness::kUnknown);
  EXPECT_EQ(read_torch_pickle(MemoryBytes("PK\3\4")).check.soundness, Soundness::kDamaged);
}

}  // namespace
}  // namespace stage
