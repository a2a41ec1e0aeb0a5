#include "io/base/hash.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

// OpenSSL's newer EVP interface reads openssl.cnf, and links all of OpenSSL into a static program.
#define OPENSSL_API_COMPAT 0x10101000L
#include <openssl/sha.h>

#include <array>
#include <boost/endian/conversion.hpp>
#include <charconv>
#include <new>

#include "io/base/error.h"
#include "io/base/sanitizers.h"
#include "io/base/wide_hash.h"

namespace stage {
namespace {

constexpr std::size_t kHalfDigits = 16;

bool parse_half(std::string_view hex, std::uint64_t& half) {
  const char* end = hex.data() + hex.size();
  return std::from_chars(hex.data(), end, half, 16).ptr == end;
}

XXH3_state_t* as_state(void* state) { return static_cast<XXH3_state_t*>(state); }

template <typename State, auto kStart, auto kAdd, auto kFinish, std::size_t kSumBytes>
class OpenSslHash final : public StreamHash {
 public:
  OpenSslHash() { STAGE_CHECK(kStart(&state_) == 1); }

  void add(std::span<const std::byte> bytes) noexcept override {
    note_read(bytes.data(), bytes.size());
    STAGE_CHECK(kAdd(&state_, bytes.data(), bytes.size()) == 1);
  }

  std::string finish_hex() override {
    std::array<unsigned char, kSumBytes> sum{};
    STAGE_CHECK(kFinish(sum.data(), &state_) == 1);
    return fmt::format("{:02x}", fmt::join(sum, ""));
  }

 private:
  State state_{};
};

}  // namespace

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

std::optional<Digest> Digest::from_hex(std::string_view hex) {
  Digest digest;
  if (hex.size() != 2 * kHalfDigits || !parse_half(hex.substr(0, kHalfDigits), digest.high) ||
      !parse_half(hex.substr(kHalfDigits), digest.low)) {
    return std::nullopt;
  }
  return digest;
}

Digest hash(std::span<const std::byte> bytes) {
  note_read(bytes.data(), bytes.size());
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return hash_with_avx512(bytes.data(), bytes.size());
  if (__builtin_cpu_supports("avx2")) return hash_with_avx2(bytes.data(), bytes.size());
#endif
  const XXH128_hash_t value = XXH3_128bits(bytes.data(), bytes.size());
  return {value.high64, value.low64};
}

Digest hash(std::string_view text) { return hash(std::as_bytes(std::span(text))); }

Xxh128::Xxh128()
    : state_(XXH3_createState(), [](void* state) { XXH3_freeState(as_state(state)); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(as_state(state_.get()));
}

void Xxh128::add(std::span<const std::byte> bytes) noexcept {
  note_read(bytes.data(), bytes.size());
  XXH3_128bits_update(as_state(state_.get()), bytes.data(), bytes.size());
}

Xxh128& Xxh128::add_number(std::uint64_t number) {
  boost::endian::native_to_little_inplace(number);
  add(std::as_bytes(std::span(&number, 1)));
  return *this;
}

Xxh128& Xxh128::add_text(std::string_view text) {
  add_number(text.size()).add(std::as_bytes(std::span(text)));
  return *this;
}

Xxh128& Xxh128::add_digest(const Digest& digest) {
  return add_number(digest.high).add_number(digest.low);
}

Digest Xxh128::digest() const {
  const XXH128_hash_t value = XXH3_128bits_digest(as_state(state_.get()));
  return {value.high64, value.low64};
}

std::unique_ptr<StreamHash> make_sha256() {
  return std::make_unique<
      OpenSslHash<SHA256_CTX, SHA256_Init, SHA256_Update, SHA256_Final, SHA256_DIGEST_LENGTH>>();
}

std::unique_ptr<StreamHash> make_sha1() {
  return std::make_unique<
      OpenSslHash<SHA_CTX, SHA1_Init, SHA1_Update, SHA1_Final, SHA_DIGEST_LENGTH>>();
}

}  // namespace stage
