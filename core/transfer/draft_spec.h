#pragma once

#include <string>
#include <vector>

#include "core/items/contents.h"
#include "core/locations/destination.h"
#include "core/space/reservation.h"
#include "core/transfer/source.h"

namespace stage {

// What a draft holds, in what form, and with what access.
struct DraftSpec {
  std::string name;                  // The copy's name in the destination.
  std::vector<const Entry*> wanted;  // Entries of the source, sorted, with their folders.
  AccessRule rule;
  // Set if the files leave the draft one by one, so that the draft's folders will not guard them.
  bool is_taken_apart = false;
  std::string mends;        // The item whose lost or damaged files are replaced, if any.
  std::vector<Form> forms;  // One for each of `wanted`, or none if all are plain.

  // Gives each file the form that it has among `present`, or else `packing`. A file stays plain if
  // it is empty, or its name with the suffix is too long or taken.
  void choose_forms(const Contents& source, Packing packing, const Contents& present = {});

  bool wants(const Entry& entry) const;
  Form form_of(const Entry& entry) const;
};

// A hash of the path that a draft will be published under.
Digest slot_of(Context& context, const Destination& destination, const DraftSpec& spec);

// Estimates the room that the wanted files will take. Files that are to be packed are sampled.
Amount stored_size(Context& context, Source& source, const DraftSpec& spec);

// The room that a draft of `source` needs in `destination`.
RoomRequest room_for(Context& context, const Destination& destination, Source& source,
                     const DraftSpec& spec);

}  // namespace stage
