#include "core/settings/thousands.h"

#include "core/base/text.h"
#include "io/base/error.h"

namespace stage {

void check_point_marks_no_thousands(std::string_view size) {
  size = trim(size);
  const std::string_view number = size.substr(0, size.find_first_not_of("0123456789."));
  const std::size_t point = number.find('.');
  // Whoever means decimals has no reason to end them with a zero.
  if (point < 1 || point > 3 || number.size() != point + 4 || number.front() == '0' ||
      number.back() != '0')
    return;
  throw Error(Failure::kUsage, "in " + quote(size) + ", the point could mark thousands or decimals",
              "leave out the point, or the zeros at the end");
}

}  // namespace stage
