#include "base/plain_format.h"

#include <gtest/gtest.h>

#include <climits>

#include "base/error.h"

namespace rondo {
namespace {

RONDO_PRINTF(1) std::string Plain(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::string text = FormatPlain(format, arguments);
  va_end(arguments);
  return text;
}

TEST(FormatPlain, AgreesWithTheCLibrary) {
  constexpr char kFormat[] = "%s'%s' has %d of %u%lu";
  for (const int number : {0, 9, 10, -1, -100, INT_MAX, INT_MIN}) {
    const auto narrow = static_cast<unsigned>(number);
    const auto wide = static_cast<unsigned long>(number);
    EXPECT_EQ(Plain(kFormat, "", "100%d", number, narrow, wide),
              Format(kFormat, "", "100%d", number, narrow, wide));
  }
}

TEST(FormatPlain, ReadsNoArgumentAfterAnUnknownConversion) {
  EXPECT_EQ(Plain("%d, %g and %s", 1, 2.0, "three"), "1, %g and %s");
}

}  // namespace
}  // namespace rondo
