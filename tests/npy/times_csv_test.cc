// Columns of dates and times, and the pauses that they show.

#include <functional>
#include <string>
#include <vector>

#include "loaders/csv/csv.h"
#include "loaders/csv/moment.h"
#include "tests/support/checks.h"

namespace rondo::testing {
namespace {

using PausedRows = std::vector<std::size_t>;
using Stamper = std::function<std::string(int row)>;

Result<CsvTable> ReadLog(const std::string& text, const CsvOptions& options = {}) {
  MemorySource file(Bytes::Copy(std::as_bytes(std::span(text))));
  return ReadCsv(file, options);
}

// Of 40 rows of two features behind these stamps.
PausedRows PausesOf(const Stamper& stamp, const std::string& names = "when",
                    const CsvOptions& options = {}) {
  std::string text = names.empty() ? "" : names + ";a;b\n";
  for (int row = 0; row < 40; ++row)
    text += stamp(row) + Format(";0,%d;-0,%d\n", row % 7 + 1, row % 5 + 1);
  const Result<CsvTable> table = ReadLog(text, options);
  EXPECT_OK(table) << text;
  if (!table.ok()) return {SIZE_MAX};
  EXPECT_EQ(table->values.shape, (std::vector<std::int64_t>{40, 2})) << text;
  return table->pauses.rows;
}

std::string ClockAt(int seconds) {
  return Format("%02d:%02d:%02d", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
}

TEST(Moments, AreReadInEverySpelling) {
  constexpr double kMarchFirst = 1709251200, kTen = kMarchFirst + 36007;
  const struct {
    const char* text;
    double seconds;
  } cases[] = {{"2024-03-01", kMarchFirst},
               {"01.03.2024", kMarchFirst},
               {"1. 3. 2024", kMarchFirst},
               {"3/1/24", kMarchFirst},
               {"01-Mar-24", kMarchFirst},
               {"Friday, March 1, 2024", kMarchFirst},
               {"2024\u5e743\u67081\u65e5", kMarchFirst},
               {"2024-03", kMarchFirst},
               {"2024-03-01T10:00:07Z", kTen},
               {"2024-03-01 11:00:07.5+01:00", kTen + 0.5},
               {"2024/03/01 04:30:07,25 -0530", kTen + 0.25},
               {"20240301T100007", kTen},
               {"Fri Mar  1 10:00:07 UTC 2024", kTen},
               {"3/1/2024 10:00:07 PM", kTen + 43200},
               {"20240301 10:00:07", kTen},
               {"20240301-100007", kTen},
               {"2024-03-01_10-00-07", kTen},
               {"2024-03-01-10-00-07-250", kTen + 0.25},
               {"01.03.2024 10.00.07", kTen},
               {"2024:03:01 10:00:07", kTen},
               {"2024-03-01 10:00:07 MSK", kTen},
               {"2024-03-01 11:00:07 +0100 CET", kTen},
               {"2024-03-01T11:00:07+01:00[Europe/Berlin]", kTen},
               {"Fri Mar 01 2024 11:00:07 GMT+0100 (Central European Standard Time)", kTen},
               {"10:00:07 Mar 1 2024", kTen},
               {"2 days 10:00:07", 2 * 86400 + 36007},
               {"1 day, 10:00:07", 86400 + 36007},
               {"10:00:07.500 ->", 36007.5},
               {"[10:00:07]", 36007},
               {"12:05 am", 300},
               {"9:5:7", 32707},
               {"10.00.07", 36007},
               {"07:12.5", 432.5}};
  for (const auto& c : cases) {
    const std::optional<Moment> moment = ParseMoment(c.text);
    ASSERT_TRUE(moment) << c.text;
    EXPECT_THAT(moment->seconds, ::testing::Contains(c.seconds)) << c.text;
  }
  for (const char* text :
       {"", "12", "1.5", "-3", "2024.03", "1,234.50", "1 2 24", "1.234.567", "2024-13-41",
        "30.02.2024", "10:99", ":5", "4g", "may", "10:00 or so", "5-10"}) {
    EXPECT_FALSE(ParseMoment(text)) << text;
  }
}

TEST(Pauses, AreFoundWhateverTheStampsLookLike) {
  const auto second = [](int row) { return 36000 + row + (row >= 15 ? 5 * 3600 : 0); };
  const auto day = [](int row) { return row < 15 ? row + 10 : row - 14; };
  const auto month = [](int row) { return row < 15 ? 2 : 3; };
  const Stamper stampers[] = {
      [&](int row) { return ClockAt(second(row)); },
      [](int row) { return Format("%d.00.%02d", row < 15 ? 10 : 15, row); },
      [](int row) {
        return Format("%02d.0%d.24", row < 15 ? row + 1 : row - 14, row < 15 ? 2 : 3);
      },
      [&](int row) { return "2024-03-01T" + ClockAt(second(row)) + "Z"; },
      [&](int row) { return "01.03.2024 " + ClockAt(second(row)) + ",250"; },
      [&](int row) { return Format("2024-%02d-%02d", month(row), day(row)); },
      [&](int row) { return Format("%d/%d/24", month(row), day(row)); },
      [](int row) { return row < 15 ? "2024-03-01" : "2024-03-09"; },
      [&](int row) { return ClockAt(second(row) - row + row / 10); },
      [](int row) { return ClockAt(row < 15 ? row : row - 15); },
      [](int row) { return Format("10:00:00.%03d", 20 * (row + (row >= 15 ? 1 : 0))); },
      [&](int row) { return row == 7 ? "" : ClockAt(second(row)); }};
  for (const Stamper& stamp : stampers) {
    for (const char* name : {"when", "Timestamp", ""})
      EXPECT_EQ(PausesOf(stamp, name), PausedRows{15}) << stamp(0);
  }
  const Stamper next_day = [](int row) {
    return Format("0%d.03.2024;", row < 15 ? 1 : 2) + ClockAt(row);
  };
  EXPECT_EQ(PausesOf(next_day, "day;clock"), PausedRows{15});
  EXPECT_EQ(PausesOf(stampers[0], "when", {.columns = {"a", "b"}}), PausedRows{15});
  EXPECT_EQ(PausesOf([&](int row) { return std::to_string(second(row)); }, "time"), PausedRows{15});
  EXPECT_EQ(PausesOf(stampers[0], "when", {.max_gap = 6 * 3600}), PausedRows{});
  EXPECT_EQ(PausesOf([](int row) { return ClockAt(row + row / 4 * 600); }).size(), 9U);
}

TEST(Pauses, AreNotFoundInAnUnbrokenLog) {
  const Stamper stampers[] = {
      [](int row) { return ClockAt(86380 + row); },
      [](int row) { return ClockAt(row / 7); },
      [](int row) { return ClockAt(row * 21 / 20); },
      [](int row) { return Format("10:00:00.%03d", 20 * row + row * 7 % 13); },
      [](int row) { return Format("%02d:%02d.5", (3590 + row) / 60 % 60, (3590 + row) % 60); },
      [](int row) { return Format("0%d/03/2024 ", 1 + row / 24) + ClockAt(3600 * row); },
      [](int row) { return Format("03/0%d/2024 ", 1 + row / 24) + ClockAt(3600 * row); },
      [](int row) { return Format("01/%02d/%d", row % 12 + 1, 2020 + row / 12); },
      [](int row) {  // Weekdays.
        const int day = row / 5 * 7 + row % 5;
        return Format("2024-%02d-%02d", day / 31 + 1, day % 31 + 1);
      },
      [](int row) {  // Summer time begins.
        return "2024-03-31T" + ClockAt(7180 + row + (row < 20 ? 0 : 3600)) +
               (row < 20 ? "+01:00" : "+02:00");
      }};
  for (const Stamper& stamp : stampers) EXPECT_EQ(PausesOf(stamp), PausedRows{}) << stamp(0);
  const Stamper days = [](int row) { return Format("2024%02d%02d", row / 31 + 1, row % 31 + 1); };
  EXPECT_EQ(PausesOf(days, "date"), PausedRows{});
  const Stamper times = [](int row) {
    return Format("10%02d%02d", (50 + row) / 60, (50 + row) % 60);
  };
  EXPECT_EQ(PausesOf(times, "time"), PausedRows{});
  EXPECT_EQ(PausesOf([&](int row) { return "20240301" + times(row); }, "time"), PausedRows{});
}

TEST(Pauses, FollowDatesThatAreWrittenAsNumbers) {
  for (const int lost : {0, 5}) {
    const PausedRows expected = lost == 0 ? PausedRows{} : PausedRows{15};
    const auto count = [&](int row) { return row + (row >= 15 ? lost : 0); };
    const Stamper stampers[] = {
        [&](int row) { return Format("%d%02d", 2020 + count(row) / 12, count(row) % 12 + 1); },
        [&](int row) { return Format("202403%02d%02d", count(row) / 24 + 1, count(row) % 24); },
        [&](int row) { return Format("20240301%02d%02d", count(row) / 2, count(row) % 2 * 30); }};
    for (const Stamper& stamp : stampers) EXPECT_EQ(PausesOf(stamp, "date"), expected) << stamp(0);
    const Stamper fields = [&](int row) {
      return Format("2024;3;%d;%d", count(row) / 24 + 1, count(row) % 24);
    };
    EXPECT_EQ(PausesOf(fields, "Year;Month;Day;Hour", {.columns = {"a", "b"}}), expected);
  }
}

TEST(Pauses, FollowADateOfEightDigitsWithItsClockTime) {
  for (const int day : {1, 2}) {
    const Stamper stamp = [&](int row) {
      return (row < 15 ? "20231231;" : Format("2024010%d;", day)) + ClockAt(86385 + row);
    };
    EXPECT_EQ(PausesOf(stamp, "date;time"), day == 1 ? PausedRows{} : PausedRows{15});
  }
}

TEST(Pauses, AreFoundInAnyUnreadColumnThatKeepsTime) {
  const auto from = [](std::int64_t start) -> Stamper {
    return [=](int row) { return std::to_string(start + row + (row >= 15 ? 18000 : 0)); };
  };
  const CsvOptions first = {.columns = {"2-3"}}, second = {.columns = {"3-4"}};
  for (const char* name : {"", "Aika", "t"})
    EXPECT_EQ(PausesOf(from(0), name, first), PausedRows{15});
  const auto behind = [](const Stamper& stamp) -> Stamper {
    return [=](int row) { return "0,5;" + stamp(row); };
  };
  for (const std::string name : {"t", "ts", "t_ms", "t [s]", "millis", "seconds_elapsed", "epoch",
                                 "loggingTime", "header.stamp"})
    EXPECT_EQ(PausesOf(behind(from(0)), "c;" + name, second), PausedRows{15}) << name;
  EXPECT_EQ(PausesOf(behind(from(1709251200)), "c;seen", second), PausedRows{15});

  EXPECT_EQ(PausesOf(behind(from(0)), "c;seen", second), PausedRows{});
  for (const char* name : {"altitude", "packet", "user_id"})
    EXPECT_EQ(PausesOf(from(0), name, first), PausedRows{}) << name;
  const Stamper warmth = [](int row) { return std::to_string(20 + row % 3 + (row == 15 ? 9 : 0)); };
  EXPECT_EQ(PausesOf(warmth, "t", first), PausedRows{});
  EXPECT_EQ(PausesOf([](int row) { return std::to_string(row % 16); }, "", first), PausedRows{});
}

TEST(Pauses, AreMeasuredInTheUnitThatTheColumnShows) {
  const Stamper naps = [](int row) { return std::to_string(row / 10 * 1800 + row % 10); };
  for (const char* name : {"Time (s)", "time_s", "time [min]"})
    EXPECT_EQ(PausesOf(naps, name), (PausedRows{10, 20, 30})) << name;
  EXPECT_EQ(PausesOf(naps, "time_ms", {.max_gap = 1.5}), (PausedRows{10, 20, 30}));
  EXPECT_EQ(PausesOf(naps, "time_ms", {.max_gap = 2}), PausedRows{});
  EXPECT_EQ(PausesOf(naps, "time", {.max_gap = 2}), (PausedRows{10, 20, 30}));
  const Stamper unix_ms = [](int row) {
    return std::to_string(1709251200000 + 20 * row + (row >= 15 ? 1500 : 0));
  };
  EXPECT_EQ(PausesOf(unix_ms, "timestamp", {.max_gap = 1}), PausedRows{15});
}

TEST(Pauses, FollowFractionsThatAreNotPadded) {
  for (const int lost : {0, 3}) {
    const auto count = [&](int row) { return row + (row >= 15 ? lost : 0); };
    const auto stamper = [&](const char* mark, int step, int in_a_second) -> Stamper {
      return [=](int row) {
        const int ticks = count(row) * step;
        return Format("10:0:%d%s%d", ticks / in_a_second, mark, ticks % in_a_second);
      };
    };
    const Stamper trimmed_decimals = [&](int row) {
      return Format("10:00:%g", 10 + count(row) / 8.);
    };
    for (const Stamper& stamp :
         {stamper(":", 50, 1000), stamper(".", 35, 1000), stamper(".", 1, 10),
          stamper(".", 40007, 1000000), trimmed_decimals}) {
      EXPECT_EQ(PausesOf(stamp), lost == 0 ? PausedRows{} : PausedRows{15}) << stamp(1);
      EXPECT_EQ(PausesOf([&](int row) { return "1.3.2024;" + stamp(row); }, "day;clock"),
                PausesOf(stamp));
    }
  }
}

TEST(Pauses, AreFoundInTheFinestColumnThatVaries) {
  const auto second = [](int row) { return 36000 + row + (row >= 15 ? 5 * 3600 : 0); };
  const Stamper unix_time = [&](int row) {
    return Format("2024-03-0%d;%d", row < 30 ? 1 : 2, 1709251200 + second(row));
  };
  EXPECT_EQ(PausesOf(unix_time, "date;timestamp"), PausedRows{15});
  EXPECT_EQ(PausesOf(unix_time, "date;timestamp", {.max_gap = 60}), PausedRows{15});
  const Stamper with_start = [&](int row) {
    return "2024-03-01 09:00:00;2024-03-01 " + ClockAt(second(row));
  };
  EXPECT_EQ(PausesOf(with_start, "start;when"), PausedRows{15});
  const Stamper counted = [&](int row) {
    return ClockAt(second(row) - row + row / 5) + Format(";%d", row);
  };
  EXPECT_EQ(PausesOf(counted, "when;timestep"), PausedRows{15});
  const Stamper born = [](int row) { return "1980-03-01;" + ClockAt(86380 + row); };
  EXPECT_EQ(PausesOf(born, "born;when"), PausedRows{});
  const Stamper hours = [](int row) { return Format("2024-03-0%d;%d", 1 + row / 24, row % 24); };
  EXPECT_EQ(PausesOf(hours, "date;time"), PausedRows{});
}

TEST(Pauses, AreFoundAmongStampsThatLackAPart) {
  const auto hour = [](int row) { return row + (row >= 15 ? 5 : 0); };
  const Stamper bare_midnight = [&](int row) {
    return Format("2024-03-0%d ", 1 + hour(row) / 24) +
           (hour(row) % 24 == 0 ? "" : ClockAt(3600 * hour(row)));
  };
  const Stamper rare_date = [&](int row) {
    return (hour(row) % 24 == 0 ? Format("2024-03-0%d ", 1 + hour(row) / 24) : "") +
           ClockAt(3600 * hour(row));
  };
  EXPECT_EQ(PausesOf(bare_midnight), PausedRows{15});
  EXPECT_EQ(PausesOf(rare_date), PausedRows{15});
}

TEST(Pauses, AreNotTheStepsBetweenBursts) {
  for (const int pause : {0, 900}) {
    const auto ms = [&](int row) { return row / 4 * 80 + row % 4 + (row >= 16 ? pause : 0); };
    const Stamper stampers[] = {
        [&](int row) { return Format("10:00:0%d.%03d", ms(row) / 1000, ms(row) % 1000); },
        [&](int row) { return Format("170928720%d,%03d", ms(row) / 1000, ms(row) % 1000); },
        [&](int row) { return std::to_string(ms(row)); }};
    for (const Stamper& stamp : stampers)
      EXPECT_EQ(PausesOf(stamp, "time"), pause > 0 ? PausedRows{16} : PausedRows{}) << stamp(0);
  }
  // Every tenth reading is lost.
  const Stamper lossy = [](int row) { return Format("10:00:00.%03d", 20 * (row + row / 9)); };
  EXPECT_EQ(PausesOf(lossy), (PausedRows{9, 18, 27, 36}));
}

TEST(Pauses, ThatCannotBeCheckedAreNoted) {
  const auto noted = ::testing::Contains(::testing::HasSubstr("cannot be checked for gaps"));
  EXPECT_THAT(ReadLog("time,a\n10h00,0.5\n10h01,0.2\n")->notes, noted);
  EXPECT_THAT(ReadLog("time,a\n10:00,0.5\n,0.3\n10:02,0.2\n")->notes, ::testing::Not(noted));
}

TEST(Times, AreNeverTakenForValuesNorValuesForThem) {
  // A spreadsheet has made a date of 1.5.
  EXPECT_ERROR(ReadLog("a;b\n01.05.2024;2\n17,5;3\n"), "'01.05.2024' is not a number");
  EXPECT_ERROR(ReadLog("when,a\n10:00:00,1\n", {.columns = {"when"}}), "is not a number");
  EXPECT_ERROR(ReadLog("when,a,b\n10:00:00,,\n10:00:01,1,2\n"),
               "line 2, column 2 ('a'): the cell is empty");
  EXPECT_EQ(
      ReadLog("when,level\n2024-03-01,0.5\n2024-03-02,0.7\n", {.holds_targets = true})->labels[0],
      0.5);
  EXPECT_TRUE(ReadLog("10:04,1\n10:03,5\n10:02,2\n10:01,7\n")->pauses.newest_first);
  const std::string falling = "time,a\n40,0.1\n30,0.5\n20,0.2\n10,0.7\n";
  EXPECT_TRUE(ReadLog(falling)->pauses.newest_first);
  EXPECT_FALSE(ReadLog(falling, {.max_gap = INFINITY})->pauses.newest_first);
}

TEST(Labels, UnderOtherNamesAreNoFeatures) {
  const auto table = [](const std::string& header) {
    std::string text = header + "\n";
    for (int row = 0; row < 12; ++row)
      text += Format("0.5,0.%d,0.1,0.%d,%d\n", row % 3, row % 4, row / 6);
    return text;
  };
  for (const char* header :
       {"a,b,c,d,state", "a,b,c,d,is_fall", "a,b,c,d,isFall", "t0,t1,t2,t3,arrhythmia"})
    EXPECT_ERROR(ReadLog(table(header)), "looks like a label") << header;
  EXPECT_OK(ReadLog(table("a,b,c,d,state_of_charge")));
  EXPECT_OK(ReadLog(table("a,b,c,d,is_weekend"), {.label_column = "a"}));
}

}  // namespace
}  // namespace rondo::testing
