#include "loaders/npy/npy.h"

#include <cmath>
#include <string>
#include <vector>

#include "base/error.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

using ::testing::ElementsAre;
using namespace std::string_literals;

Bytes ToBytes(const std::string& text) { return Bytes::Copy(std::as_bytes(std::span(text))); }

std::string RawFile(std::string header, const std::string& data, char version = 1) {
  std::string file = "\x93NUMPY"s + version + '\0';
  const std::size_t length_size = version == 1 ? 2 : 4;
  header.resize(128 - file.size() - length_size, ' ');
  file += static_cast<char>(header.size());
  return file + std::string(length_size - 1, '\0') + header + data;
}

std::string File(const std::string& descr, const std::string& shape, const std::string& data,
                 const std::string& fortran = "False") {
  return RawFile(
      "{'descr': '" + descr + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }",
      data);
}

Result<Array> ReadArray(const std::string& file) { return ReadNpy(ToBytes(file)); }

std::vector<double> Values(const Array& array) {
  std::vector<double> values(array.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = array[i];
  return values;
}

Array Doubles(const std::vector<double>& values) {
  return {DType::kFloat64,
          {1, static_cast<std::int64_t>(values.size())},
          Bytes::Copy(std::as_bytes(std::span(values)))};
}

Result<Array> ConvertArray(const Array& array, DType type) {
  std::vector<std::byte> bytes(array.size() * SizeOf(type));
  RONDO_TRY(ConvertElements(array.elements(), type, bytes));
  return Array{type, array.shape, Bytes::Own(std::move(bytes))};
}

TEST(Npy, ReadsEveryTypeInEitherByteOrder) {
  const struct {
    const char* code;
    std::string little_endian;
    DType type;
    double value;
  } cases[] = {{"b1", "\x02", DType::kBool, 1},
               {"i1", "\xfe", DType::kInt8, -2},
               {"u1", "\xfe", DType::kUInt8, 254},
               {"i2", "\xfe\xff", DType::kInt16, -2},
               {"u2", "\xfe\xff", DType::kInt32, 65534},
               {"i4", "\xfe\xff\xff\xff", DType::kInt32, -2},
               {"u4", "\xfe\xff\xff\xff", DType::kInt64, 4294967294},
               {"i8", "\xfe\xff\xff\xff\xff\xff\xff\xff", DType::kInt64, -2},
               {"u8", "\x01\0\0\0\x01\0\0\0"s, DType::kInt64, 4294967297},
               {"f2", "\0\xbe"s, DType::kFloat16, -1.5},
               {"f2", "\x01\0"s, DType::kFloat16, 0x1p-24},
               {"f2", "\0\x7c"s, DType::kFloat16, INFINITY},
               {"f4", "\0\0\xc0\xbf"s, DType::kFloat32, -1.5},
               {"f8", "\0\0\0\0\0\0\xf8\xbf"s, DType::kFloat64, -1.5}};
  for (const auto& c : cases) {
    const std::string big_endian(c.little_endian.rbegin(), c.little_endian.rend());
    for (const std::string& file : {File("<"s + c.code, "(2,)", c.little_endian + c.little_endian),
                                    File(">"s + c.code, "(2,)", big_endian + big_endian)}) {
      const Result<Array> array = ReadArray(file);
      ASSERT_OK(array) << c.code;
      EXPECT_EQ(array->type, c.type) << c.code;
      EXPECT_THAT(Values(*array), ElementsAre(c.value, c.value)) << c.code;
    }
  }
}

TEST(Npy, ReadsEveryVersionAndSpellingOfTheHeader) {
  for (const char version : {1, 2, 3}) {
    const Result<Array> array = ReadArray(
        RawFile(R"({"shape":(1L,2L),"fortran_order":False,"descr":"|u1"})", "\x05\x06", version));
    ASSERT_OK(array);
    EXPECT_THAT(array->shape, ElementsAre(1, 2));
    EXPECT_THAT(Values(*array), ElementsAre(5, 6));
  }
}

TEST(Npy, PutsFortranOrderIntoRows) {
  const Result<Array> array =
      ReadArray(File("|u1", "(2, 3, 2)", {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}, "True"));
  ASSERT_OK(array);
  EXPECT_THAT(Values(*array), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
}

TEST(Npy, UsesAnOrdinaryFileInPlace) {
  const Bytes file = ToBytes(File("<f4", "(2,)", std::string(8, '\0')));
  const Result<Array> array = ReadNpy(file);
  ASSERT_OK(array);
  EXPECT_EQ(array->data.data(), file.data() + 128);
}

TEST(Npy, WritesNumPysHeader) {
  const struct {
    std::vector<std::int64_t> shape;
    const char* text;
    std::size_t size;
  } cases[] = {{{}, "()", 1}, {{3}, "(3,)", 3}, {{2, 0, 4}, "(2, 0, 4)", 0}};
  for (const auto& c : cases) {
    std::string expected = File("<f4", c.text, "");
    expected.back() = '\n';
    const std::vector<std::byte> header = NpyHeader(DType::kFloat32, c.shape);
    EXPECT_EQ(std::string(reinterpret_cast<const char*>(header.data()), header.size()), expected);
    const Result<Array> array = ReadArray(expected + std::string(4 * c.size, '\0'));
    ASSERT_OK(array);
    EXPECT_EQ(array->shape, c.shape);
  }
}

TEST(Npy, NamesWhatItRefuses) {
  const std::pair<std::string, const char*> cases[] = {
      {"1,2,3\n", "not a .npy file"},
      {"PK\x03\x04", ".npz"},
      {RawFile("{}", "", 4), "version is 4"},
      {RawFile("{'descr': '<f4'}", ""), "header is damaged"},
      {RawFile("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': ()}", ""), "fields"},
      {File("|O", "(1,)", ""), "pickled"},
      {File("<U4", "(1,)", ""), "text"},
      {File("<c8", "(1,)", ""), "complex"},
      {File("<f16", "(1,)", ""), "'<f16'"},
      {File("<f4", "(-1,)", ""), "header is damaged"},
      {File("<f4", "(2,)", "1234"), "truncated: the shape [2] needs 8 bytes, and there are 4"},
      {File("<f4", "(1,)", "12345678"), "more than one array"},
      {File("<f4", "(0, 4611686018427387904, 4)", ""), "impossibly large"},
      {File("<u8", "(1,)", std::string(8, '\xff')), "uint64 value at [0]"}};
  for (const auto& [file, message] : cases) EXPECT_ERROR(ReadArray(file), message);
}

TEST(Npy, RefusesEveryTruncation) {
  const std::string file = File(">i2", "(2, 3)", std::string(12, 'x'), "True");
  ASSERT_OK(ReadArray(file));
  for (std::size_t size = 0; size < file.size(); ++size)
    EXPECT_FALSE(ReadArray(file.substr(0, size)).ok()) << size;
}

// With one-byte elements and a prime count of them, only the signedness can change unnoticed, and
// that does not change these values.
TEST(Npy, ACorruptHeaderIsRefusedOrReadAsItWas) {
  const std::string file = File("|i1", "(7,)", {1, 2, 3, 4, 5, 6, 7});
  const std::size_t padding = file.find('}') + 1;
  int refused = 0;
  for (std::size_t at = 0; at < padding + 4; ++at) {
    for (const char byte : " \t\n0189'\",:()}<>u-L\xff"s) {
      std::string damaged = file;
      damaged[at] = byte;
      const Result<Array> array = ReadArray(damaged);
      const bool respaced = file[at] == ' ' && (byte == '\t' || byte == '\n') && at > 10;
      EXPECT_TRUE(array.ok() || !(damaged == file || respaced)) << damaged;
      if (array.ok()) {
        EXPECT_THAT(Values(*array), ElementsAre(1, 2, 3, 4, 5, 6, 7)) << damaged;
      } else {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(ConvertElements, KeepsValuesThatFit) {
  const std::pair<DType, std::vector<double>> cases[] = {
      {DType::kFloat32, {0.5, -0x1p127, INFINITY}},
      {DType::kInt8, {-128, 127}},
      {DType::kUInt8, {0, 255}},
      {DType::kInt16, {-32768, 32767}},
      {DType::kInt32, {-0x1p31, 0x1p31 - 1}},
      {DType::kInt64, {-0x1p63, 0x1p62}},
      {DType::kBool, {0, 1}}};
  for (const auto& [type, values] : cases) {
    const Result<Array> array = ConvertArray(Doubles(values), type);
    ASSERT_OK(array);
    EXPECT_EQ(array->type, type);
    EXPECT_EQ(Values(*array), values);
  }
}

TEST(ConvertElements, NamesTheFirstValueThatDoesNotFit) {
  const std::pair<DType, double> cases[] = {
      {DType::kFloat32, 1e39}, {DType::kInt8, 128},     {DType::kUInt8, -1}, {DType::kInt32, 0.5},
      {DType::kInt32, NAN},    {DType::kInt64, 0x1p63}, {DType::kBool, 2}};
  for (const auto& [type, value] : cases) {
    EXPECT_ERROR(ConvertArray(Doubles({1, value, value}), type),
                 "at [0,1] does not fit "s + NameOf(type));
  }
}

}  // namespace
}  // namespace rondo::testing
