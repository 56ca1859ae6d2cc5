#include "loaders/csv/records.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "loaders/csv/cell.h"

namespace rondo {
namespace {

constexpr std::size_t kChunkBytes = 1 << 16;
constexpr std::size_t kMaxLineBytes = std::size_t{1} << 26;
constexpr int kMaxLinesInQuotes = 32;
constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
constexpr std::size_t kNone = std::string_view::npos;

// The position of the quote that closes the one at `open`, passing over doubled ones.
std::size_t ClosingQuote(std::string_view text, std::size_t open) {
  std::size_t close = text.find('"', open + 1);
  while (close != kNone && text.substr(close).starts_with("\"\"")) {
    close = text.find('"', close + 2);
  }
  return close;
}

}  // namespace

bool Line::blank() const { return Trim(text).find_first_not_of(" \t,;|") == kNone; }

Status LineReader::ReadChunk() {
  RONDO_ASSIGN(const std::span<const std::byte> chunk,
               file_.Read(offset_, std::min(kChunkBytes, file_.size() - offset_)));
  offset_ += chunk.size();
  text_ = {reinterpret_cast<const char*>(chunk.data()), chunk.size()};
  return {};
}

Result<bool> LineReader::Next(Line& line) {
  line.text.clear();
  line.number = lines_read_ + 1;
  while (!text_.empty() || offset_ < file_.size()) {
    if (text_.empty()) RONDO_TRY(ReadChunk());
    if (std::exchange(after_cr_, false) && text_.starts_with('\n')) text_.remove_prefix(1);
    const auto ends_line = [](char c) { return c == '\n' || c == '\r' || c == 0; };
    const std::size_t length = std::find_if(text_.begin(), text_.end(), ends_line) - text_.begin();
    line.text += text_.substr(0, length);
    text_.remove_prefix(length);
    if (line.text.size() > kMaxLineBytes)
      return InvalidFile("line %zu is longer than %zu MiB", line.number, kMaxLineBytes >> 20);
    if (text_.empty()) continue;
    if (text_[0] == 0) {
      // Zeros may fill the file behind its last line.
      while (line.text.empty() && text_.find_first_not_of('\0') == kNone) {
        text_ = {};
        if (offset_ == file_.size()) return false;
        RONDO_TRY(ReadChunk());
      }
      return InvalidFile("line %zu has a NUL byte; expected text, saved as UTF-8", line.number);
    }
    after_cr_ = text_[0] == '\r';
    text_.remove_prefix(1);
    ++lines_read_;
    break;
  }
  // Files that were joined have a mark at the start of each part.
  if (line.text.starts_with(kUtf8Mark)) line.text.erase(0, kUtf8Mark.size());
  return lines_read_ == line.number || !line.text.empty();
}

std::size_t Record::extent() const {
  std::size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

bool SplitLine(const Line& line, char separator, Record& record) {
  std::string_view text = line.text;
  record.line = line.number;
  record.comment = text.starts_with("# ") || text == "#";
  record.cells.clear();
  if (record.comment) text.remove_prefix(1);
  while (true) {
    if (separator == ' ') text = Trim(text);
    const std::size_t open = text.find_first_not_of(' ');
    const bool quoted = open != kNone && text[open] == '"';
    const std::size_t close = quoted ? ClosingQuote(text, open) : 0;
    if (close == kNone) return record.comment;
    const std::size_t end =
        separator == ' ' ? text.find_first_of(" \t", close) : text.find(separator, close);
    std::string_view cell = Trim(text.substr(0, end));
    // Text after the closing quote makes the quotes part of the cell.
    if (quoted && cell.size() == close - open + 1) cell = Trim(cell.substr(1, cell.size() - 2));
    record.cells.push_back(cell);
    if (end == kNone) return true;
    text.remove_prefix(end + 1);
  }
}

Result<bool> ReadRecord(LineReader& reader, char separator, Line& line, Record& record) {
  RONDO_ASSIGN(const bool found, reader.Next(line));
  if (!found) return false;
  for (int lines = 1; !SplitLine(line, separator, record); ++lines) {
    Line next;
    RONDO_ASSIGN(const bool more, reader.Next(next));
    if (!more || lines == kMaxLinesInQuotes) {
      return InvalidFile("line %zu, column %zu: the quote is never closed", line.number,
                         record.cells.size() + 1);
    }
    line.text.append("\n").append(next.text);
  }
  return true;
}

}  // namespace rondo
