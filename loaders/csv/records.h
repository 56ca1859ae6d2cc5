// Bytes to lines, and lines to cells.

#ifndef RONDO_LOADERS_CSV_RECORDS_H_
#define RONDO_LOADERS_CSV_RECORDS_H_

#include <iconv.h>

#include <cstddef>
#include <deque>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/status.h"

namespace rondo {

// iconv's name for the UTF-16 that a byte-order mark at the start announces, or null.
const char* Utf16Encoding(std::string_view start);

struct Line {
  std::size_t number = 0;  // From 1.
  std::string text;        // UTF-8, without its end.
};

// Yields the lines that hold more than spaces and separators. They end in LF, CRLF or CR.
class LineReader {
 public:
  explicit LineReader(std::istream& file) : file_(file) {}

  // False at the end of the file.
  Result<bool> Next(Line& line);
  // Makes these the next lines again.
  void PutBack(std::vector<Line> lines);

 private:
  Status Refill();

  std::istream& file_;
  bool started_ = false;
  std::unique_ptr<void, int (*)(iconv_t)> decoder_{nullptr, iconv_close};
  std::string undecoded_;  // Part of a UTF-16 character, left by the last read.
  std::string text_;
  std::size_t position_ = 0;  // In text_.
  std::size_t lines_read_ = 0;
  bool after_cr_ = false;
  std::deque<Line> put_back_;
};

struct Record {
  std::size_t line = 0;
  bool comment = false;                 // It starts with "# ", which is not part of its first cell.
  std::vector<std::string_view> cells;  // Trimmed and unquoted. They point into the line.

  // The number of cells up to the last that is not empty.
  std::size_t extent() const;
  // Whether it is an empty row. A lone "" is not: that is how a single missing value is written.
  bool blank() const { return cells.size() != 1 && extent() == 0; }
};

// Splits a line as RFC 4180 does; a separator of ' ' stands for any run of spaces and tabs. Returns
// false if the line ends inside quotes.
bool SplitLine(const Line& line, char separator, Record& record);

// Reads the next record that is not blank. `line` holds its text, joined if quotes span lines.
Result<bool> ReadRecord(LineReader& reader, char separator, Line& line, Record& record);

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_RECORDS_H_
