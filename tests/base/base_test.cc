#include <gtest/gtest.h>

#include <array>
#include <climits>
#include <set>
#include <string_view>

#include "base/checksum.h"
#include "base/permutation.h"
#include "base/shape_math.h"
#include "tests/support/checks.h"

namespace rondo {
namespace {

TEST(StatusTest, CarriesItsCodeThroughContextsAndCopies) {
  const Status status = WithContext(Unsupported("rank %d", 9), "node '%s'", "a");
  Status copy;
  copy = status;
  EXPECT_EQ(copy.code(), StatusCode::kUnsupported);
  EXPECT_STREQ(copy.message(), "node 'a': rank 9");
  EXPECT_OK(WithContext(Status(), "unused"));
}

TEST(FormatTest, AgreesWithPrintf) {
  EXPECT_EQ(Format("%d %d %d%s", 0, 100, INT_MIN, "!"), "0 100 -2147483648!");
  EXPECT_EQ(Format("%u %lu", UINT_MAX, ULONG_MAX), "4294967295 " + std::to_string(ULONG_MAX));
  EXPECT_EQ(Format("%d %ld %.1f%% %3s", 1, -2L, 0.5, "a"), "1 -2 0.5%   a");
}

TEST(ShapeTest, RefusesWhatCouldOverflow) {
  using Dims = std::vector<std::int64_t>;
  EXPECT_ERROR(MakeShape(Dims{2, -3}), "negative");
  EXPECT_ERROR(MakeShape(Dims{INT64_MAX, INT64_MAX}), "above the limit");
  EXPECT_ERROR(MakeShape(Dims{0, 1 << 20, 1 << 20}), "above the limit");
  EXPECT_ERROR(MakeShape(Dims(9, 1)), "rank 9");
  EXPECT_EQ(SaturatingMultiply(SIZE_MAX / 2, 3), SIZE_MAX);
}

TEST(ShapeTest, BroadcastsAsNumPyDoes) {
  EXPECT_EQ(Broadcast({3, 1, 0}, {4, 1})->ToString(), "[3,4,0]");
  EXPECT_ERROR(Broadcast({3, 2}, {3}), "do not broadcast");
}

TEST(ChecksumTest, GivesTheStandardCheckValueInAnyPieces) {
  Checksum checksum;
  for (const std::string_view piece : {"1234", "", "56789"})
    checksum.Add(std::as_bytes(std::span(piece)));
  EXPECT_EQ(checksum.value(), 0x995dc9bbdf1939faU);
}

TEST(PermutationTest, VisitsEveryItemOnce) {
  for (const std::size_t size : {1, 2, 3, 16, 17, 100, 1025}) {
    std::set<std::size_t> seen;
    for (std::size_t i = 0; i < size; ++i) seen.insert(Permutation(size, size)[i]);
    EXPECT_EQ(seen.size(), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
}

TEST(PermutationTest, PutsEveryItemFirstAboutEquallyOften) {
  std::array<int, 10> firsts = {};
  for (int seed = 0; seed < 5000; ++seed) ++firsts[Permutation(firsts.size(), seed)[0]];
  for (const int count : firsts) EXPECT_NEAR(count, 500, 85);  // Four standard deviations.
}

}  // namespace
}  // namespace rondo
