#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/items/contents.h"
#include "core/tiers/context.h"
#include "io/pipeline/buffer_pool.h"
#include "io/pipeline/piece_source.h"

namespace stage {

// Serves small files out of tar shards. It reads only the pieces that hold an expected file, each
// as a whole and several ahead, so it is quickest if the files are asked for in order.
class ShardReader {
 public:
  // `shards` lists files in `root`. Reading throws Failure::kDamaged for a piece that has another
  // digest than is known there.
  ShardReader(Context& context, Folder root, Contents shards);

  const Contents& shards() const { return shards_; }

  // Says that the file `member`, as some Contents list it, has its data at `offset` in `shard`.
  void expect(const Entry& member, const Entry& shard, std::uint64_t offset);
  // Requires: expect() was called for `member`.
  std::unique_ptr<PieceSource> pieces_of(const Entry& member);

 private:
  class Member;
  struct OpenShard;
  struct Cached;

  // A position counts through the pieces of all shards.
  void read(std::uint64_t position, std::span<std::byte> data);
  std::shared_ptr<Cached> start_loading(std::uint64_t number);
  void read_ahead_of(std::uint64_t number);
  void load(std::uint64_t number, Cached& piece);
  std::shared_ptr<OpenShard> open(const Entry& shard);
  void forget(std::uint64_t number);

  Context& context_;
  const Folder root_;
  const Contents shards_;
  const std::size_t ahead_;
  std::vector<std::uint64_t> positions_;   // By the number of a member's piece.
  std::vector<std::uint32_t> members_in_;  // How many expected files each piece has data of.
  BufferPool buffers_;
  BufferPool spares_;
  Semaphore opening_;
  std::map<const Entry*, std::weak_ptr<OpenShard>> open_shards_;
  std::map<std::uint64_t, std::shared_ptr<Cached>> cache_;
  std::uint64_t uses_ = 0;
  Condition loaded_;
  TaskGroup loads_;
};

}  // namespace stage
