#include "loaders/csv/csv.h"

#include <sstream>
#include <string>
#include <vector>

#include "base/random.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::string_literals;

Result<CsvTable> Read(const std::string& text, const CsvOptions& options = {}) {
  std::istringstream file(text);
  return ReadCsv(file, options);
}

// "1 2 / 3 4", with any label after a colon; or else the error.
std::string Show(const std::string& text, const CsvOptions& options = {}) {
  const Result<CsvTable> table = Read(text, options);
  if (!table.ok()) return table.status().message();
  std::ostringstream shown;
  const std::size_t columns = table->values.shape[1];
  for (std::int64_t row = 0; row < table->values.shape[0]; ++row) {
    if (row > 0) shown << " / ";
    for (std::size_t i = 0; i < columns; ++i) {
      shown << (i > 0 ? " " : "") << table->values[row * columns + i];
    }
    if (!table->labels.shape.empty()) shown << ":" << table->labels[row];
  }
  return shown.str();
}

std::string Utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\ufeff" + text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit & 0xff);
    bytes += static_cast<char>(big_endian ? unit & 0xff : unit >> 8);
  }
  return bytes;
}

const CsvOptions kLog = {.label_column = "label", .classes = {"walk", "caf\u00e9"}};

TEST(Csv, ReadsPlainNumbersHoweverTheyAreSaved) {
  for (const std::string& text : {
           "0.5,-1,20\n3,4.25,6\n"s,
           "0.5,-1,20\r\n3,4.25,6"s,
           "0.5,-1,20\r3,4.25,6\r"s,
           "\ufeff0.5,-1,20\n3,4.25,6\n"s,
           "\n 0.5 , -1,\t20\n  \n,,\n3,4.25,6\u00a0\n\n"s,
           "0.5\t-1\t20\n3\t4.25\t6\n"s,
           "  0.5  -1   20\n  3    4.25  6\n"s,
           "0.5|-1|20\n3|4.25|6\n"s,
           "0,5;-1;20\n3;4,25;6\n"s,
           "0.5;-1;20;\n3;4.25;6;\n"s,
           "\"0,5\",\"-1\", \"20\"\n3,\"4,25\",6\n"s,
           ".5,\u22121,2E+01\n+3.,425e-2,6.0\n"s,
           ",0.5,-1,20\n,3,4.25,6\n"s,
           "a,b,c\n0.5,-1,20\n3,4.25,6\n"s,
           "# a b c\n0.5 -1 20\n# pause\n3 4.25 6\n"s,
           "0,1,2\n0.5,-1,20\n3,4.25,6\n"s,
           ",0,1,2\n0,0.5,-1,20\n1,3,4.25,6\n"s,
           "\"\",a,b,c\n1,0.5,-1,20\n2,3,4.25,6\n"s,
           "Monday's run\n\n0.5,-1,20\n3,4.25,6\n"s,
           "sep=;\nRate;50\na;b;c\ng;g;g\n0,5;-1;20\n3;4,25;6\n"s,
           "a,b,c,note\n0.5,-1,20,\"said \"\"go\"\",\nthen left\"\n3,4.25,6,\n"s,
           "\"a\n(g)\",b,c\n0.5,-1,20\n3,4.25,6\n"s,
           Utf16(u"a\tb\t\u00b5\r\n0,5\t-1\t20\r\n3\t4,25\t6\r\n", false),
           Utf16(u"0.5,-1,20\n3,4.25,6", true),
       }) {
    EXPECT_EQ(Show(text), "0.5 -1 20 / 3 4.25 6") << text;
  }
}

TEST(Csv, FindsColumnsAndClassesByName) {
  CsvOptions options = kLog;
  options.columns = {"ax", "ay"};
  for (const char* text : {
           "time,ax,ay,label\n12:00,1,2,walk\n12:01,3,4,caf\u00e9\n",
           "LABEL ; AY ; AX\n Walk ;2;1\nCAFE\u0301;4;3\n",
           "Report,,,\nSensor,Sensor,Sensor,Class\nt,ax,ay,label\ns,g,g,\n0,1,2,walk\n,3,4,1\n",
           "# ax,ay,label\n1,2,0.0\n3,4,1.0\n",
       }) {
    EXPECT_EQ(Show(text, options), "1 2:0 / 3 4:1") << text;
  }
}

TEST(Csv, FollowsTheOptions) {
  const struct {
    const char* text;
    CsvOptions options;
    const char* expected;
  } cases[] = {
      {"1,2,3,4\n", {.columns = {"4", "1-2"}, .label_column = "3"}, "4 1 2:3"},
      {"0,1,label\n5,6,walk\n", kLog, "5 6:0"},
      {"7,1.0\n8,3\n", {.label_column = "2", .classes = {"3", "1"}}, "7:1 / 8:0"},
      {"y\nrun\nwalk\n", {.lone_column_is_label = true, .classes = {"walk", "run"}}, ":1 / :0"},
      {"set 2\nset 1\n", {.lone_column_is_label = true, .classes = {"set 1", "set 2"}}, ":1 / :0"},
      {"My labels\n\"\"\ny\nrun\n",
       {.lone_column_is_label = true, .classes = {"walk", "run"}},
       ":1"},
      {"id,y,who\n7,run,Ann\n", {.lone_column_is_label = true, .classes = {"walk", "run"}}, ":1"},
      {",y\n0,2\n1,5\n", {.lone_column_is_label = true}, ":2 / :5"},
      {"0,1\n1,0\n", {.lone_column_is_label = true}, "0 1 / 1 0"},
      {"0,1,2\n3,4,5\n", {.header = false}, "0 1 2 / 3 4 5"},
      {"0,1,2\n3,4,5\n", {.header = true}, "3 4 5"},
      {"1.234;2\n", {.decimal_mark = '.'}, "1.234 2"},
      {"1.234;1\u00a0234,5\n", {.decimal_mark = ','}, "1234 1234.5"},
      {"\"1,234.5\",2\n", {.decimal_mark = '.'}, "1234.5 2"},
      {"1,5\n2,5\n", {.decimal_mark = ','}, "1.5 / 2.5"},
      {"16777217\n", {.type = DType::kInt32}, "1.67772e+07"}};
  for (const auto& c : cases) EXPECT_EQ(Show(c.text, c.options), c.expected) << c.text;
}

TEST(Csv, RefusesByLineAndColumn) {
  const struct {
    std::string text;
    const char* message;
    CsvOptions options;
  } cases[] = {
      {"", "empty"},
      {"a,b\n", "no row of numbers"},
      {"a,b\r\n1,2\r\n\r\n3,\r\n", "line 4, column 2 ('b'): the cell is empty"},
      {"1,2\n3,4g\n", "line 2, column 2: '4g' is not a number"},
      {"1,2\n3,--4\n", "'--4' is not a number"},
      {"1,2\n3,4\x1b\xff\n", "'4\\x1b\\xff'"},
      {"1,2\n3,1e39\n", "does not fit float32"},
      {"1.5\n", "'1.5' does not fit int32", {.type = DType::kInt32}},
      {"1\n\"\"\n3\n", "line 2, column 1: the cell is empty"},
      // A damaged first row must not pass for a header, a title or units.
      {"oops,2,3\n4,5,6\n", "line 1, column 1: 'oops'"},
      {"NaN,NaN\n1,2\n", "line 1, column 1: 'NaN' is not a finite number"},
      {"a,b\n#N/A,#DIV/0!\n1,2\n", "line 2, column 1 ('a')"},
      {"a,b,c,d\n,,,ok\n1,2,3,ok\n", "line 2, column 1 ('a'): the cell is empty"},
      {"a,b,c,d\nx,1,,\n1,2,3,4\n", "line 2, column 1 ('a'): 'x'"},
      {"3\n1,2,3\n4,5,6\n", "line 1 has 1 cells, and the table has 3 columns"},
      {"1,2\n3,4\n5,6,7\n", "line 3 has 3 cells"},
      {"a,b\n1,5,2,5\n", "line 1 has 2 names, but the rows below it have 4 cells"},
      {"1,2\n3,\"4\n5,6\n", "line 2, column 2: the quote is never closed"},
      {"1,2\n3,\0"s, "line 2 has a NUL"},
      {Utf16(u"1,2", false) + "x", "UTF-16"},
      {"1.234;2\n", "line 1, column 1: '1.234' may have three decimals"},
      {"\"1,234\",2\n", "--decimal"},
      {"0,5;2\n1.000;3\n", "line 2, column 1: '1.000' differs in its mark from line 1"},
      {"1.234,5;2\n", "has thousands separators"},
      {"1.23;2\n", "does not have the decimal mark", {.decimal_mark = ','}},
      {"0,1,2\n3,4,5\n", "--header"},
      {"x,label\n1,wlak\n", "line 2, column 2 ('label'): 'wlak' is not one of --classes", kLog},
      {"1,walk\n", "--classes", {.label_column = "2"}},
      {"1,3\n", "'3' is not a class from 0 to 2", {.label_column = "2", .class_count = 3}},
      {"1,0\n", "'0' is not one of", {.label_column = "2", .classes = {"1", "2"}}},
      {"1\n", "'A' twice", {.classes = {"a", "A"}}},
      {"a,b\n1,2\n", "no column is named 'label'; the header has 'a', 'b'", kLog},
      {"a,A\n1,2\n", "columns 1 and 2 are both named", {.columns = {"a"}}},
      {"1,2\n", "they run from 1 to 2", {.columns = {"0"}}},
      {"1,2\n", "in both", {.columns = {"1-2"}, .label_column = "2"}}};
  for (const auto& c : cases) EXPECT_ERROR(Read(c.text, c.options), c.message) << c.text;
}

TEST(Csv, SaysWhatItPassesOver) {
  const Result<CsvTable> table = Read("Title\na,b,who\ng,g,\n1,2,Ann\n");
  ASSERT_OK(table);
  EXPECT_THAT(table->notes, ElementsAre(HasSubstr("line 1, 3"), HasSubstr("column 3 ('who')"),
                                        HasSubstr("order 'a', 'b'")));
}

// The odd line length puts a chunk's end inside a CRLF and inside a surrogate pair.
TEST(Csv, ReadsAcrossChunks) {
  for (const std::size_t padding : {0, 1, 2, 3, 4, 5, 6}) {
    std::u16string text(padding, u' ');
    for (int row = 0; row < 5000; ++row) text += u"12,\U0001F600\r\n";
    EXPECT_ERROR(Read(Utf16(text + u"x,y", false)), "line 5001, column 1: 'x'");
  }
}

TEST(Csv, SurvivesCorruption) {
  const std::string alphabet = "0123456789,;.\t \"\n\r#e-\xff";
  Random random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string text = "Title\na,b,label\n1.5,2,walk\n3,\"4\",walk\n";
    for (int edit = 0; edit < 3; ++edit) {
      text[random.Below(text.size())] = alphabet[random.Below(alphabet.size())];
    }
    const Result<CsvTable> table = Read(text, trial % 2 == 0 ? kLog : CsvOptions{});
    if (!table.ok()) continue;
    EXPECT_EQ(static_cast<std::int64_t>(table->values.size()),
              table->values.shape[0] * table->values.shape[1]);
  }
}

TEST(Csv, TellsTextFromBinary) {
  const auto is_text = [](const std::string& s) { return IsText(std::as_bytes(std::span(s))); };
  EXPECT_TRUE(is_text("a\t\xe9\r\n"));
  EXPECT_TRUE(is_text(Utf16(u"1,2", true)));
  EXPECT_FALSE(is_text("\0\0\x80\x3f"s));
}

TEST(WindowStarts, NeverSpanTwoLabels) {
  const std::vector<float> labels = {0, 0, 0, 0, 0, 1, 1, 0, 0, 0};
  const Array array{DType::kFloat32, {10}, Bytes(std::as_bytes(std::span(labels)))};
  EXPECT_THAT(WindowStarts(10, array, 3, 2), ElementsAre(0, 2, 7));
  EXPECT_THAT(WindowStarts(10, {}, 3, 3), ElementsAre(0, 3, 6));
  EXPECT_THAT(WindowStarts(2, {}, 3, 1), ElementsAre());
}

}  // namespace
}  // namespace rondo::testing
