#include "core/transfer/draft_spec.h"

#include <algorithm>
#include <climits>

#include "io/base/path.h"
#include "io/codec/coder.h"

namespace stage {
namespace {

constexpr std::size_t kWindowBytes = 16 << 10;
constexpr std::uint64_t kBytesPerWindow = 16 * kWindowBytes;
constexpr std::uint64_t kFewestWindows = 8;
constexpr std::uint64_t kMostWindows = 256;
constexpr std::uint64_t kMostCostlyWindows = 16;
constexpr double kSamplingMargin = 1.02;

// Estimates the ratio of packed size to plain size for `files`, which have `total` bytes.
double packed_share(Context& context, Listing& listing, const std::vector<const Entry*>& files,
                    std::uint64_t total, Packing packing) {
  // A window of a derived file costs as much as a whole piece.
  const bool is_costly = std::ranges::any_of(files, [&](const Entry* file) {
    return is_large(file->size()) && listing.is_derived(*file);
  });
  const std::uint64_t windows = std::clamp(total / kBytesPerWindow, kFewestWindows,
                                           is_costly ? kMostCostlyWindows : kMostWindows);
  std::vector<std::pair<const Entry*, std::uint64_t>> places;
  std::uint64_t before = 0;
  for (const Entry* file : files) {
    for (std::uint64_t at = 0; places.size() < windows;) {
      at = total / windows * places.size() + total / windows / 2 - before;
      if (at >= file->size()) break;
      places.emplace_back(file, at - at % kWindowBytes);
    }
    before += file->size();
  }
  double shares = 0;
  for_each_index(context.scheduler, places.size(), context.depth(), [&](std::size_t i) {
    const std::string window = listing.open(*places[i].first)->read(places[i].second, kWindowBytes);
    std::vector<std::byte> frame(Coder::frame_limit(window.size()));
    context.pipeline().code(window.size(), [&](Coder& coder) {
      frame.resize(coder.pack(packing, std::as_bytes(std::span(window)), 0, {}, frame).size);
    });
    shares += static_cast<double>(frame.size()) / static_cast<double>(window.size());
  });
  return std::min(kSamplingMargin * shares / static_cast<double>(places.size()), 1.0);
}

}  // namespace

void DraftSpec::choose_forms(const Contents& source, Packing packing, const Contents& present) {
  if (packing == Packing::kPlain && present.packing() == Packing::kPlain) return;
  for (const Entry* entry : wanted) {
    const Entry* before = present.find(entry->path);
    const std::string packed_path = stored_path(entry->path, Form::in_item(packing));
    const bool can_pack = entry->size() > 0 && name_of(packed_path).size() <= NAME_MAX &&
                          source.find(packed_path) == nullptr &&
                          present.find(packed_path) == nullptr;
    const Form fresh = can_pack ? Form::in_item(packing) : Form();
    forms.push_back(before != nullptr ? before->form : fresh);
  }
}

bool DraftSpec::wants(const Entry& entry) const {
  return std::ranges::binary_search(wanted, entry.path, {}, &Entry::path);
}

Form DraftSpec::form_of(const Entry& entry) const {
  if (forms.empty()) return {};
  return forms[std::ranges::lower_bound(wanted, entry.path, {}, &Entry::path) - wanted.begin()];
}

Digest slot_of(Context& context, const Destination& destination, const DraftSpec& spec) {
  return hash(context.describe(join(destination.path(), spec.name)));
}

Amount stored_size(Context& context, Source& source, const DraftSpec& spec) {
  Amount size;
  std::vector<const Entry*> to_sample;
  std::uint64_t bytes_to_sample = 0;
  for (const Entry* entry : spec.wanted) {
    const Packing packing = spec.form_of(*entry).packing;
    size.files += entry->is_file() ? 1 : 0;
    if (packing != Packing::kPlain && !entry->form.is_packed()) {
      to_sample.push_back(entry);
      bytes_to_sample += entry->size();
    } else if (packing != Packing::kPlain && entry->form.packing == packing) {
      size.bytes += entry->stamp.size;
    } else {
      size.bytes += entry->size() - entry->hole_bytes;
    }
  }
  if (bytes_to_sample == 0) return size;
  const double share = packed_share(context, source.listing(), to_sample, bytes_to_sample,
                                    spec.form_of(*to_sample.front()).packing);
  size.bytes += static_cast<std::uint64_t>(share * static_cast<double>(bytes_to_sample));
  return size;
}

RoomRequest room_for(Context& context, const Destination& destination, Source& source,
                     const DraftSpec& spec) {
  return {.size = stored_size(context, source, spec),
          .bytes_resumed = source.spec().bytes_in_place,
          .slot = slot_of(context, destination, spec).hex(),
          .source = source.spec().path,
          .mends = spec.mends};
}

}  // namespace stage
