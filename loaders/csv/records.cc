#include "loaders/csv/records.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <istream>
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

const char* Utf16Encoding(std::string_view start) {
  if (start.starts_with("\xff\xfe")) return "UTF-16LE";
  return start.starts_with("\xfe\xff") ? "UTF-16BE" : nullptr;
}

// Leaves text_ empty only at the end of the file.
Status LineReader::Refill() {
  position_ = 0;
  text_.resize(kChunkBytes);
  file_.read(text_.data(), kChunkBytes);
  if (file_.bad()) return IoError("cannot read past line %zu", lines_read_);
  text_.resize(file_.gcount());

  const bool first = !std::exchange(started_, true);
  if (const char* encoding = first ? Utf16Encoding(text_) : nullptr) {
    const iconv_t decoder = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<std::intptr_t>(decoder) == -1) {
      return Unsupported("this system cannot decode %s; save the file as UTF-8", encoding);
    }
    decoder_.reset(decoder);
  }
  if (decoder_) {
    undecoded_ += text_;
    text_.resize(2 * undecoded_.size());
    char* in = undecoded_.data();
    char* out = text_.data();
    std::size_t in_left = undecoded_.size();
    std::size_t out_left = text_.size();
    const bool stopped = iconv(decoder_.get(), &in, &in_left, &out, &out_left) == SIZE_MAX;
    if (stopped && (errno != EINVAL || file_.eof())) {
      return InvalidFile("the UTF-16 text is damaged or cut short after line %zu", lines_read_);
    }
    undecoded_.erase(0, undecoded_.size() - in_left);
    text_.resize(text_.size() - out_left);
  }
  return {};
}

Result<bool> LineReader::Next(Line& line) {
  if (!put_back_.empty()) {
    line = std::move(put_back_.front());
    put_back_.pop_front();
    return true;
  }
  line.text.clear();
  while (true) {
    if (position_ == text_.size()) RONDO_TRY(Refill());
    const bool at_end = text_.empty();
    if (!at_end) {
      if (std::exchange(after_cr_, false) && text_[position_] == '\n') {
        ++position_;
        continue;
      }
      const auto start = text_.begin() + position_;
      const auto stop =
          std::find_if(start, text_.end(), [](char c) { return c == '\n' || c == '\r' || c == 0; });
      line.text.append(start, stop);
      position_ = stop - text_.begin();
      if (line.text.size() > kMaxLineBytes) {
        return InvalidFile("line %zu is longer than %zu MiB", lines_read_ + 1, kMaxLineBytes >> 20);
      }
      if (stop == text_.end()) continue;
      if (*stop == 0) {
        return InvalidFile("line %zu has a NUL byte; expected text, saved as UTF-8",
                           lines_read_ + 1);
      }
      after_cr_ = *stop == '\r';
      ++position_;
    }
    line.number = ++lines_read_;
    // Files that were joined have a mark at the start of each part.
    if (line.text.starts_with(kUtf8Mark)) line.text.erase(0, kUtf8Mark.size());
    if (Trim(line.text).find_first_not_of(" \t,;|") != kNone) return true;
    if (at_end) return false;
    line.text.clear();
  }
}

void LineReader::PutBack(std::vector<Line> lines) {
  put_back_.insert(put_back_.begin(), std::make_move_iterator(lines.begin()),
                   std::make_move_iterator(lines.end()));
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
  do {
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
  } while (record.blank());
  return true;
}

}  // namespace rondo
