// Bytes to lines, and lines to cells.

#ifndef RONDO_LOADERS_CSV_RECORDS_H_
#define RONDO_LOADERS_CSV_RECORDS_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "loaders/npy/stored_array.h"
#include "rondo/status.h"

namespace rondo {

struct Line {
  std::size_t number = 0;  // From 1.
  std::string text;        // UTF-8, without its end.

  // Whether it holds only spaces and separators.
  bool blank() const;
};

// Yields the lines of UTF-8 text. They end in LF, CRLF or CR.
class LineReader {
 public:
  explicit LineReader(ByteSource& file) : file_(file) {}

  // False at the end of the file.
  Result<bool> Next(Line& line);

 private:
  Status ReadChunk();

  ByteSource& file_;
  std::size_t offset_ = 0;  // Of the first byte after text_.
  std::string_view text_;   // What was read from the file, and not yet yielded.
  std::size_t lines_read_ = 0;
  bool after_cr_ = false;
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

// Reads the next record. `line` holds its text, joined if quotes span lines.
Result<bool> ReadRecord(LineReader& reader, char separator, Line& line, Record& record);

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_RECORDS_H_
