#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/remotes/remote_folder.h"
#include "core/remotes/staging_folder.h"
#include "core/remotes/temp_folder.h"
#include "core/transfer/transfer.h"

namespace stage {

// One state of a source, on its way to a remote. A transport moves files as they are stored, so a
// source that is not in the wanted form is first copied into a staging folder.
class Shipment {
 public:
  // Calls `work` with one, and with another if the source changes meanwhile. Waits for the user's
  // other processes that send to `to`.
  static void run(Context& context, const SourceSpec& spec, const RemotePlace& to, ItemKind kind,
                  Packing packing, const std::function<void(Shipment&)>& work);

  Source& source() { return source_; }
  ItemKind kind() const { return kind_; }
  Packing packing() const { return packing_; }
  bool needs_staging();
  RemoteAccess access();
  // Stands for all that decides what is sent.
  Digest key() const;

  // Throws unless the source is whole, and the transport can carry its names.
  void examine();
  // Reads the source only if it has not been hashed in this state before.
  Digest id();
  // Whether an item with this header has the same content, in the same form.
  bool is_described_by(const ManifestHeader& header);

  // The source in the wanted form. read() gives it its digests.
  const Contents& contents() { return stored().contents(); }
  // Hashes all of it, unless that was just done. `meter` is told of each piece.
  void read(const Meter& meter);
  // Only these files, and only where their digests are unknown.
  void hash(const std::vector<std::string>& paths) { stored().listing().hash(paths, {}); }
  // After all has been read and sent. Throws as Source::check_unchanged() does.
  void confirm();

  // Its files, or those at the sorted `paths`, for the folder `there`.
  std::vector<Load> loads(const std::string& there,
                          const std::optional<std::vector<std::string>>& paths = {});
  // Its one file, under another name.
  Load load_as(const std::string& name, const std::string& there);
  // Replaces or adds these entries in the folder `there`, each in one step. Returns the bytes sent.
  std::uint64_t send_over(const RemoteFolder& there, std::vector<std::string> paths);
  void send_manifest(const RemotePlace& item, const Contents& listed);

  // Those of its files, or of those at `paths`, that `there` does not have byte for byte.
  std::vector<std::string> differing(const RemotePlace& there, bool reads_back,
                                     const std::optional<std::vector<std::string>>& paths = {});

  // For a copy of it at `item`, with nothing said yet of what was done.
  Outcome outcome_at(const std::string& item);

 private:
  Shipment(Context& context, const SourceSpec& spec, RemotePlace to, ItemKind kind,
           Packing packing);

  Source& stored();

  Context& context_;
  const RemotePlace to_;
  const ItemKind kind_;
  const Packing packing_;
  Source source_;
  bool is_examined_ = false;
  bool is_read_ = false;
  std::optional<Digest> id_;

  std::optional<StagingFolder> staging_;
  SourceSpec staging_spec_;
  std::optional<Source> in_staging_;
  std::optional<bool> is_open_;      // Whether anyone can read all of the source.
  std::optional<Contents> files_;    // By their stored names.
  std::optional<TempFolder> added_;  // Holds the source's files that are not on storage.
  std::optional<TempFolder> renamed_;
  Entry renamed_file_;
};

}  // namespace stage
