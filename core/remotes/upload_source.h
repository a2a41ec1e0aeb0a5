#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/remotes/staging_folder.h"
#include "core/remotes/temp_folder.h"
#include "core/remotes/transport.h"
#include "core/transfer/draft_spec.h"

namespace stage {

// A hash of everything that decides which bytes a draft of `source` gets.
Digest upload_key(const Source& source, const DraftSpec& spec, Packing packing);

// The wanted files of a source, in the form in which they are sent. A transport moves files as they
// are stored, so files that are in another form are first copied into a staging folder.
class UploadSource {
 public:
  // `source` and `spec` must outlive this. `location` is where the files go.
  UploadSource(Context& context, Source& source, const DraftSpec& spec, std::string location)
      : context_(context), source_(source), spec_(spec), location_(std::move(location)) {}

  // Must come before the calls below. Packs, bundles or unpacks the files if that is needed.
  void prepare();
  // Whoever is done with the files removes this folder, or leaves it for a later command.
  std::optional<StagingFolder>& staging() { return staging_; }

  // The wanted entries, with the forms and sizes that they are sent in.
  const Contents& contents() const { return contents_ ? *contents_ : source_.contents(); }
  // Gives the source's wanted files their digests. With `checks_known`, also reads the files whose
  // digests are known. Tells `meter` of each piece.
  void hash(bool checks_known, const Meter& meter);

  // The files, for the remote folder `there`. With `name`, the one file goes under that name.
  std::vector<FileBatch> batches(const std::string& there, const std::string& name = {});
  // The sorted paths of the files that `there` does not have byte for byte.
  std::vector<std::string> differing(Transport& transport, const std::string& there,
                                     const std::string& name, bool reads_back);

 private:
  void convert();

  Context& context_;
  Source& source_;
  const DraftSpec& spec_;
  const std::string location_;
  std::optional<StagingFolder> staging_;
  std::optional<Contents> contents_;  // Unset if the whole source is sent as it is.
  Contents stored_;                   // The same entries by their stored names.
  // Holds the source's files that are not on storage, or a link that gives a file another name.
  std::optional<TempFolder> extras_;
  Entry renamed_;
};

}  // namespace stage
