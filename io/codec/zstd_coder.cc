#include "io/codec/zstd_coder.h"

#include <zstd.h>
#include <zstd_errors.h>
#include <new>

#include "io/base/sanitizers.h"

namespace stage {

void ZstdCoder::Free::operator()(ZSTD_CCtx* encoder) const { ZSTD_freeCCtx(encoder); }
void ZstdCoder::Free::operator()(ZSTD_DCtx* decoder) const { ZSTD_freeDCtx(decoder); }

std::optional<std::size_t> ZstdCoder::encode(ByteView bytes, ByteBuffer frame, Options options) {
  if (!encoder_) encoder_.reset(ZSTD_createCCtx());
  if (!encoder_) throw std::bad_alloc();
  ZSTD_CCtx_reset(encoder_.get(), ZSTD_reset_session_only);  // The last frame may not have fitted.
  ZSTD_CCtx_setParameter(encoder_.get(), ZSTD_c_compressionLevel, options.level);
  ZSTD_CCtx_setParameter(encoder_.get(), ZSTD_c_checksumFlag, options.adds_checksum ? 1 : 0);
  note_read(bytes.data(), bytes.size());
  note_write(frame.data(), frame.size());
  const std::size_t size =
      ZSTD_compress2(encoder_.get(), frame.data(), frame.size(), bytes.data(), bytes.size());
  if (ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  if (ZSTD_isError(size) != 0) return std::nullopt;
  return size;
}

// When libzstd decodes in a single call it allocates no window, so no frame can make it take
// memory.
void ZstdCoder::decode(ByteView frame, ByteBuffer bytes) {
  if (!decoder_) decoder_.reset(ZSTD_createDCtx());
  if (!decoder_) throw std::bad_alloc();
  note_read(frame.data(), frame.size());
  note_write(bytes.data(), bytes.size());
  const std::size_t size =
      ZSTD_decompressDCtx(decoder_.get(), bytes.data(), bytes.size(), frame.data(), frame.size());
  if (ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall) throw BadFrame{"unpacks to too much"};
  if (size != bytes.size()) throw BadFrame{"has a zstd frame that does not open"};
}

}  // namespace stage
