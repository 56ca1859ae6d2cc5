#include "loaders/csv/csv.h"

#include <cmath>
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
  MemorySource file(Bytes::Copy(std::as_bytes(std::span(text))));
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
           "a,b,c\n0.5,-1,20\na,b,c\n3,4.25,6\n"s,
           "TOA5,hut,CR1000,1234,Std.32\na,b,c\ng,g,g\n,Smp,Avg\n0.5,-1,20\n3,4.25,6\n"s,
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
      {"y\nrun\nwalk\n", {.holds_targets = true, .classes = {"walk", "run"}}, ":1 / :0"},
      {"set 2\nset 1\n", {.holds_targets = true, .classes = {"set 1", "set 2"}}, ":1 / :0"},
      {"My labels\n\"\"\ny\nrun\n", {.holds_targets = true, .classes = {"walk", "run"}}, ":1"},
      {"id,y,who\n7,run,Ann\n", {.holds_targets = true, .classes = {"walk", "run"}}, ":1"},
      {"id,Label,note\n7,2,fine\n", {.holds_targets = true}, ":2"},
      {"label,weight\n7,2\n", {.holds_targets = true}, "7 2"},
      {",y\n0,2\n1,5\n", {.holds_targets = true}, ":2 / :5"},
      {"0,1\n1,0\n", {.holds_targets = true}, "0 1 / 1 0"},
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
      {"\"1,234\",2\n", "`decimal`"},
      {"0,5;2\n1.000;3\n", "line 2, column 1: '1.000' differs in its mark from line 1"},
      {"1.234,5;2\n", "has thousands separators"},
      {"1.23;2\n", "does not have the decimal mark", {.decimal_mark = ','}},
      {"0,1,2\n3,4,5\n", "`header`"},
      {"x,label\n1,wlak\n", "line 2, column 2 ('label'): 'wlak' is not one of `classes`", kLog},
      {"1,walk\n", "`classes`", {.label_column = "2"}},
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

// The odd line length puts a chunk's end inside a CRLF and inside a character.
TEST(Csv, ReadsAcrossChunks) {
  for (const std::size_t padding : {0, 1, 2, 3, 4, 5, 6, 7, 8}) {
    std::u16string text(padding, u' ');
    for (int row = 0; row < 8000; ++row) text += u"12,\U0001F600\r\n";
    EXPECT_ERROR(Read(Utf16(text + u"x,y", false)), "line 8001, column 1: 'x'");
  }
}

// Whatever happens to one byte of the middle row, the others must keep their values, and a changed
// digit is just another number.
TEST(Csv, ACorruptRowIsRefusedOrSparesTheOthers) {
  const std::string before = "Title\na,b,label\n1.5,2,walk\n";
  const std::string row = "3,\"4\",walk";
  const std::string after = "\n5,6.5,caf\u00e9\n";
  int refused = 0;
  for (std::size_t at = 0; at < row.size(); ++at) {
    for (const char byte : "0123456789,;.\t \"\n\r#e-\xff"s) {
      std::string damaged = row;
      damaged[at] = byte;
      const std::string shown = Show(before + damaged + after, kLog);
      if (byte >= '0' && byte <= '9' && (at == 0 || at == 3)) {
        EXPECT_EQ(shown, "1.5 2:0 / "s + damaged[0] + " " + damaged[3] + ":0 / 5 6.5:1");
      } else if (damaged == row) {
        EXPECT_EQ(shown, "1.5 2:0 / 3 4:0 / 5 6.5:1");
      } else {
        EXPECT_THAT(shown, ::testing::MatchesRegex("line [45].*")) << damaged;
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 150);
}

TEST(Csv, FindsTheEmptyRowsBetweenRowsOfData) {
  const std::pair<const char*, std::vector<std::size_t>> cases[] = {
      {"a,b\n1,2\n,\n3,4\n", {3}},
      {"1\t2\n\n\t\n3\t4\n \t \n5\t6\n", {3, 5}},
      {"1;2\n\"\";\"\"\n3;4\n", {2}},
      {"a\n1\n2\n\n3\n", {4}},
      {"1\n\n2\n\n\n3\n\n4\n", {2, 4, 7}},
      {",\na,b\n,\n1,2\n\n  \n# pause\n3,4\n,\n,\n", {}},
      {"1 2\n \t\n3 4\n", {}},
      {"a\n\n1\n2\n\n\n", {}},
      {"1\r\r\n2\r\r\n3\r\r\n", {}}};
  for (const auto& [text, expected] : cases) {
    const Result<CsvTable> table = Read(text);
    ASSERT_OK(table) << text;
    std::vector<std::size_t> lines;
    for (const Gap& gap : table->gaps) lines.push_back(gap.line);
    EXPECT_EQ(lines, expected) << text;
  }
}

TEST(Csv, MatchesAnotherTablesColumnsByName) {
  const ColumnNames names{{"a", "b"}, "label"};
  const struct {
    const char* text;
    CsvOptions options;
    const char* expected;
  } cases[] = {
      {"B,extra,A\n2,9,1\n", {.same_as = names}, "1 2"},
      {"label,b,a\n0,2,1\n", {.columns = {"1-2"}, .label_column = "3", .same_as = names}, "1 2:0"},
      {"1,2\n", {.same_as = names}, "1 2"},
      {"p,q\n1,2\n", {.columns = {"1-2"}, .same_as = names}, "1 2"},
      {"p,q\n1,2\n",
       {.same_as = names},
       "are 'p', 'q', but those of the training data are 'a', 'b'"},
      {"b,q\n1,2\n", {.columns = {"1-2"}, .same_as = names}, "but those of the training data"},
      {"v,v\n1,2\n", {.same_as = {{"v", "v"}}}, "1 2"},
      {"n,label\n7,1\n", {.holds_targets = true, .same_as = {{}, "label"}}, ":1"},
      {"b,a\n2,1\n", {.order = {"a", "b"}}, "1 2"},
      {"b,a,c\n2,1,3\n", {.order = {"a", "b"}}, "2 1 3"}};
  for (const auto& c : cases) EXPECT_THAT(Show(c.text, c.options), HasSubstr(c.expected)) << c.text;
}

// Forty rows with noise in three columns, and `value` in one more: the first or the last.
std::string TableWith(const std::string& name, bool first, double (*value)(int row)) {
  Random random(1);
  std::ostringstream text;
  text.precision(15);
  if (!name.empty()) text << (first ? name + ",p,q,r\n" : "p,q,r," + name + "\n");
  for (int row = 0; row < 40; ++row) {
    if (first) text << value(row) << ",";
    text << random.Uniform(-1, 1) << "," << random.Uniform(-1, 1) << "," << random.Uniform(-1, 1);
    if (!first) text << "," << value(row);
    text << "\n";
  }
  return text.str();
}

TEST(Csv, LeavesOutWhatIsNamedAsATimeAnIdOrALabel) {
  for (const char* name : {"timestamp", "Time (s)", "time_ms", "unixTime", "TIME STAMP", "Date",
                           "accel_timestamp", "id", "SubjectID", "user_id", "rowid", "Unnamed: 0",
                           "sample index", "label", "Class", "activity_label", "target"}) {
    const std::string text = TableWith(name, true, [](int) { return 3.0; });
    const Result<CsvTable> table = Read(text);
    ASSERT_OK(table) << name;
    EXPECT_THAT(table->names.values, ElementsAre("p", "q", "r")) << name;
    EXPECT_THAT(table->left_out, ElementsAre(HasSubstr(name)));
    EXPECT_THAT(Show(text, {.columns = {name}}), ::testing::StartsWith("3 / 3"));
  }
}

TEST(Csv, TellsBookkeepingFromFeaturesByTheValues) {
  const auto count = [](int row) { return 1.0 * row; };
  const auto ramp = [](int row) { return 0.02 * row; };
  const auto jitter = [](int row) { return 0.02 * row + 0.001 * (row * 7 % 5); };
  const auto restarts = [](int row) { return 1.0 * (row % 20); };
  const auto runs = [](int row) { return std::floor(row / 10.0); };
  const auto flag = [](int row) { return 1.0 * (row % 2); };
  const auto curve = [](int row) { return std::sin(0.03 * row); };
  const auto wave = [](int row) { return std::sin(1.0 * row); };
  const struct {
    const char* name;
    bool first;
    double (*value)(int row);
    bool refused;
  } cases[] = {{"", true, count, true},
               {"", false, ramp, true},
               {"", true, jitter, true},
               {"", true, restarts, true},
               {"", false, runs, true},
               {"", true, [](int) { return 17.0; }, true},
               {"col4", false, runs, true},
               {"aika", true, jitter, true},
               {"whatever", false, count, true},
               {"when", false, [](int row) { return 1.7e9 + std::floor(row / 3.0); }, true},
               {"t", false, curve, true},
               {"frame", false, restarts, true},
               {"activity", false, flag, true},
               {"y", false, flag, true},
               {"activity_code", true, runs, true},
               {"", true, curve, false},
               {"", false, flag, false},
               {"", false, [](int) { return 0.0; }, false},
               {"T", true, wave, false},
               {"id", true, wave, false},
               {"y", false, wave, false},
               {"reaction_time", true, wave, false},
               {"uv_index", false, runs, false},
               {"hour", true, restarts, false},
               {"button", false, runs, false},
               {"signal", false, ramp, false},
               {"Altitude (m)", true, count, false},
               {"target_temp", false, runs, false},
               {"signal", true, curve, false}};
  for (const auto& c : cases) {
    const std::string text = TableWith(c.name, c.first, c.value);
    const Result<CsvTable> table = Read(text);
    if (c.refused) {
      EXPECT_ERROR(table, c.first ? "column 1 " : "column 4 ") << text;
      EXPECT_OK(Read(text, {.columns = {"1-4"}}));
    } else {
      ASSERT_OK(table) << text;
      EXPECT_EQ(table->values.shape[1], 4) << text;
    }
  }
  EXPECT_OK(Read("1,2\n3,4\n5,6\n7,8\n9,10\n11,12\n")) << "all columns rise alike";
}

TEST(Csv, TellsTextFromBinary) {
  const auto is_text = [](const std::string& s) { return IsText(std::as_bytes(std::span(s))); };
  EXPECT_TRUE(is_text("a\t\xe9\r\n"));
  EXPECT_TRUE(is_text(Utf16(u"1,2", true)));
  EXPECT_FALSE(is_text("\0\0\x80\x3f"s));
}

}  // namespace
}  // namespace rondo::testing
