#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace stage {

// An XXH3-128 value.
struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  auto operator<=>(const Digest&) const = default;

  std::string hex() const;  // Returns 32 digits, as xxh128sum prints them.
  static std::optional<Digest> from_hex(std::string_view hex);
};

Digest hash(std::span<const std::byte> bytes);
Digest hash(std::string_view text);

// A hash of bytes that arrive in parts.
class StreamHash {
 public:
  virtual ~StreamHash() = default;
  virtual void add(std::span<const std::byte> bytes) noexcept = 0;
  virtual std::string finish_hex() = 0;
};

// Computes the same value as hash(), from bytes or fields that arrive in parts.
class Xxh128 final : public StreamHash {
 public:
  Xxh128();

  void add(std::span<const std::byte> bytes) noexcept override;
  std::string finish_hex() override { return digest().hex(); }

  // These add a field. They encode it so that two different lists of fields never give equal bytes.
  Xxh128& add_number(std::uint64_t number);  // Eight bytes, least significant first.
  Xxh128& add_text(std::string_view text);   // Its length as a number, then its bytes.
  Xxh128& add_digest(const Digest& digest);  // High, then low, as numbers.

  Digest digest() const;

 private:
  std::unique_ptr<void, void (*)(void*)> state_;
};

std::unique_ptr<StreamHash> make_sha256();
std::unique_ptr<StreamHash> make_sha1();

}  // namespace stage
