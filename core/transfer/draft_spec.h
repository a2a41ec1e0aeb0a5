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
  std::string name;                  // In the destination.
  std::vector<const Entry*> wanted;  // Of the source, in its order, with the folders above each.
  AccessRule rule;
  // Set where files leave the draft one by one, so that no folder of the draft's will guard them.
  bool is_taken_apart = false;
  std::string mends;        // The item whose lost or damaged files it replaces, if it does.
  std::vector<Form> forms;  // One for each of `wanted`, or none if all are plain.

  // Gives each file the form that it has among `present`, or else `packing`. A file stays plain if
  // it is empty, or its name with the suffix is too long or taken.
  void choose_forms(const Contents& source, Packing packing, const Contents& present = {});

  bool wants(const Entry& entry) const;
  Form form_of(const Entry& entry) const;
};

// Stands for the name that a draft will be published under.
Digest slot_of(Context& context, const Destination& destination, const DraftSpec& spec);

// About how much room the files take, from a sample of those that are to be packed.
Amount stored_size(Context& context, Source& source, const DraftSpec& spec);

// The room that a draft of `source` needs in `destination`.
RoomRequest room_for(Context& context, const Destination& destination, Source& source,
                     const DraftSpec& spec);

}  // namespace stage
