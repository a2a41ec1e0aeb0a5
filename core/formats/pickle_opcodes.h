#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/formats/pickle.h"
#include "core/formats/reading.h"

// The opcodes of pickle's protocols 2 to 5, and what follows each in the file.
namespace stage {

inline constexpr const char* kCutPickle = "has a pickle that is cut short";

// What an opcode does. `count` is the field of its PickleOpcode.
enum class PickleAction : std::uint8_t {
  kInvalid,
  kUnread,  // Not supported: the text protocols, the extension registry, out-of-band buffers.
  kIgnore,
  kConstant,  // Pushes `count`.
  kNumber,    // Pushes the argument.
  kLong,      // Pushes an integer. The argument counts its bytes, which follow.
  kText,      // Pushes a string or bytes, in the same way.
  kName,      // Two lines follow: a module, and a name in it.
  kCollect,   // Makes one value of the last `count`.
  kFill,      // Moves the last `count` values into the one below them.
  kCall,      // Takes `count` values: the callable, its arguments, and maybe keyword arguments.
  kBuild,
  kPersistentId,
  kMark,
  kPop,
  kDup,
  kPut,  // Stores a value in the memo; with no argument, at the memo's end.
  kGet,
  kStop,
};

struct PickleOpcode {
  static constexpr std::uint8_t kToMark = 0xff;  // As `count`: all values after the last mark.

  PickleAction action = PickleAction::kInvalid;
  std::uint8_t width = 0;  // The bytes of the argument, a number that follows the opcode.
  PickleKind kind = PickleKind::kAbsent;
  std::uint8_t count = 0;
};

// Indexed by the opcode's byte. The comments give the names that Python's pickletools uses.
inline constexpr std::array<PickleOpcode, 256> kPickleOpcodes = [] {
  using enum PickleAction;
  using enum PickleKind;
  constexpr std::uint8_t kToMark = PickleOpcode::kToMark;
  std::array<PickleOpcode, 256> all{};
  for (const unsigned char byte : std::string_view("FILPSVdgilop\x82\x83\x84\x97\x98")) {
    all[byte] = {kUnread};
  }
  all[0x95] = {kIgnore, 8};                           // FRAME
  all['N'] = {kConstant, 0, kNone};                   // NONE
  all[0x88] = {kConstant, 0, kBool, 1};               // NEWTRUE
  all[0x89] = {kConstant, 0, kBool, 0};               // NEWFALSE
  all['K'] = {kNumber, 1, kInt};                      // BININT1
  all['M'] = {kNumber, 2, kInt};                      // BININT2
  all['J'] = {kNumber, 4, kInt};                      // BININT
  all['G'] = {kNumber, 8, kFloat};                    // BINFLOAT
  all[0x8a] = {kLong, 1};                             // LONG1
  all[0x8b] = {kLong, 4};                             // LONG4
  all[0x8c] = all['U'] = {kText, 1, kString};         // SHORT_BINUNICODE, SHORT_BINSTRING
  all['X'] = all['T'] = {kText, 4, kString};          // BINUNICODE, BINSTRING
  all[0x8d] = {kText, 8, kString};                    // BINUNICODE8
  all['C'] = {kText, 1, kBytes};                      // SHORT_BINBYTES
  all['B'] = {kText, 4, kBytes};                      // BINBYTES
  all[0x8e] = all[0x96] = {kText, 8, kBytes};         // BINBYTES8, BYTEARRAY8
  all['c'] = {kName};                                 // GLOBAL
  all[0x93] = {kCollect, 0, kGlobal, 2};              // STACK_GLOBAL
  all[')'] = {kCollect, 0, kTuple, 0};                // EMPTY_TUPLE
  all[0x85] = {kCollect, 0, kTuple, 1};               // TUPLE1
  all[0x86] = {kCollect, 0, kTuple, 2};               // TUPLE2
  all[0x87] = {kCollect, 0, kTuple, 3};               // TUPLE3
  all['t'] = {kCollect, 0, kTuple, kToMark};          // TUPLE
  all[']'] = all[0x8f] = {kCollect, 0, kList, 0};     // EMPTY_LIST, EMPTY_SET
  all[0x91] = {kCollect, 0, kList, kToMark};          // FROZENSET
  all['}'] = {kCollect, 0, kDict, 0};                 // EMPTY_DICT
  all['a'] = {kFill, 0, kList, 1};                    // APPEND
  all['e'] = all[0x90] = {kFill, 0, kList, kToMark};  // APPENDS, ADDITEMS
  all['s'] = {kFill, 0, kDict, 2};                    // SETITEM
  all['u'] = {kFill, 0, kDict, kToMark};              // SETITEMS
  all['R'] = all[0x81] = {kCall, 0, kObject, 2};      // REDUCE, NEWOBJ
  all[0x92] = {kCall, 0, kObject, 3};                 // NEWOBJ_EX
  all['b'] = {kBuild};                                // BUILD
  all['Q'] = {kPersistentId};                         // BINPERSID
  all['('] = {kMark};                                 // MARK
  all['0'] = {kPop, 0, kAbsent, 1};                   // POP
  all['1'] = {kPop, 0, kAbsent, kToMark};             // POP_MARK
  all['2'] = {kDup};                                  // DUP
  all[0x94] = {kPut, 0};                              // MEMOIZE
  all['q'] = {kPut, 1};                               // BINPUT
  all['r'] = {kPut, 4};                               // LONG_BINPUT
  all['h'] = {kGet, 1};                               // BINGET
  all['j'] = {kGet, 4};                               // LONG_BINGET
  all['.'] = {kStop};                                 // STOP
  return all;
}();

// Passes over the opcode that a pickle begins with.
inline void take_pickle_protocol(Stream& input) {
  const std::uint64_t protocol = input.number(1) == 0x80 ? input.number(1) : 0;
  if (protocol < 2 || protocol > 5) throw unknown_container("is not a pickle of protocol 2 to 5");
}

// Takes one of the two lines of kName, and returns it without its newline.
inline std::string_view take_pickle_line(Stream& input) {
  constexpr std::size_t kMaxLineBytes = 4096;
  const std::size_t length = input.ahead(kMaxLineBytes).substr(0, kMaxLineBytes).find('\n');
  if (length != std::string_view::npos) return input.take(length + 1).substr(0, length);
  if (input.left() < kMaxLineBytes) input.fail();
  throw past_bound("bytes in a name", kMaxLineBytes);
}

}  // namespace stage
