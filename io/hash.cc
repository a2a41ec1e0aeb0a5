#include "io/hash.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <xxhash.h>

#ifdef STAGE_HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>  // Redirects the calls below to the widest vectors that the CPU has.
#endif

#include <array>
#include <charconv>
#include <new>

#include "io/error.h"
#include "io/sanitizers.h"

namespace stage {
namespace {

constexpr std::size_t kHalfDigits = 16;

// The dispatcher chooses at its first use, without a lock. Let that be before there are threads.
[[maybe_unused]] const XXH128_hash_t kDispatcherHasChosen = [] {
  const std::array<char, 1024> long_enough_to_use_vectors{};
  return XXH3_128bits(long_enough_to_use_vectors.data(), long_enough_to_use_vectors.size());
}();

bool parse_half(std::string_view hex, std::uint64_t& half) {
  const char* end = hex.data() + hex.size();
  return std::from_chars(hex.data(), end, half, 16).ptr == end;
}

XXH3_state_t* as_state(void* state) { return static_cast<XXH3_state_t*>(state); }

class OpenSslHash final : public StreamHash {
 public:
  OpenSslHash(const EVP_MD* algorithm, const std::string& name) {
    if (!context_ || ::EVP_DigestInit_ex(context_.get(), algorithm, nullptr) != 1) {
      throw Error(Failure::kIo, "OpenSSL offers no " + name + " here", "check its configuration");
    }
  }

  void add(std::span<const std::byte> bytes) noexcept override {
    note_read(bytes.data(), bytes.size());
    STAGE_CHECK(::EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  }

  std::string finish_hex() override {
    std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
    unsigned size = 0;
    STAGE_CHECK(::EVP_DigestFinal_ex(context_.get(), sum.data(), &size) == 1);
    std::string hex;
    for (const unsigned char byte : std::span(sum).first(size)) hex += fmt::format("{:02x}", byte);
    return hex;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{::EVP_MD_CTX_new(),
                                                              ::EVP_MD_CTX_free};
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
  std::array<std::byte, 8> bytes{};
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(number >> 8 * i);
  add(bytes);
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
  return std::make_unique<OpenSslHash>(::EVP_sha256(), "SHA-256");
}

std::unique_ptr<StreamHash> make_sha1() {
  return std::make_unique<OpenSslHash>(::EVP_sha1(), "SHA-1");
}

}  // namespace stage
