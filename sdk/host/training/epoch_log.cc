#include "sdk/host/training/epoch_log.h"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <string_view>

#include "base/error.h"
#include "sdk/host/files.h"

namespace rondo {
namespace {

constexpr std::string_view kLineStart = "{\"epoch\":";

// With the fewest digits that identify the number, and always as a real one.
std::string LogField(const char* key, std::optional<float> value) {
  if (!value) return "";
  char text[32];
  std::string number(text, std::to_chars(text, std::end(text), *value).ptr);
  if (number.find_first_of(".e") == std::string::npos) number += ".0";
  return Format(",\"%s\":%s", key, std::isfinite(*value) ? number.c_str() : "null");
}

std::string LogLine(const Progress& progress) {
  std::string line = std::string(kLineStart) + std::to_string(progress.epoch) +
                     LogField("loss", progress.training.loss) +
                     LogField("accuracy", progress.training.accuracy);
  if (progress.validation) {
    line += LogField("validation_loss", progress.validation->loss) +
            LogField("validation_accuracy", progress.validation->accuracy);
  }
  return line + LogField("learning_rate", progress.learning_rate) +
         Format(",\"step\":%lld}\n", static_cast<long long>(progress.step));
}

// Another tool's log has other keys, or spaces between them. Ours may end within a line, but never
// within its first, which was written whole.
bool IsEpochLog(std::string_view text) {
  const auto has = [](std::string_view line, const char* part) {
    return line.find(part) != std::string_view::npos;
  };
  if (!has(text, "\n")) return false;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    const std::string_view line = text.substr(0, end);
    if (!line.starts_with(kLineStart) || !line.ends_with('}') || !has(line, ",\"loss\":") ||
        !has(line, ",\"learning_rate\":") || !has(line, ",\"step\":"))
      return false;
    text.remove_prefix(end + 1);
  }
  return kLineStart.starts_with(text.substr(0, kLineStart.size()));
}

}  // namespace

Result<EpochLog> EpochLog::Claim(const std::string& path, std::span<const std::string> others) {
  RONDO_ASSIGN(Destination file, Destination::Claim(path, others));
  EpochLog log(std::move(file));
  if (!log.file_.replaces()) return log;
  RONDO_ASSIGN(const Bytes old, MapFile(path));
  const std::string_view text(reinterpret_cast<const char*>(old.data()), old.size());
  if (!IsEpochLog(text)) {
    return InvalidArgument(
        "%s: not a log of Rondo's, so it is not replaced; delete it or name another file",
        path.c_str());
  }
  log.old_text_ = text.substr(0, text.rfind('\n') + 1);
  return log;
}

Status EpochLog::Add(const Progress& progress) {
  std::string text = std::exchange(old_text_, {});
  std::size_t kept = 0;
  while (kept < text.size() &&
         std::strtol(&text[kept + kLineStart.size()], nullptr, 10) < progress.epoch)
    kept = text.find('\n', kept) + 1;
  text.resize(kept);
  text += LogLine(progress);
  return file_.Append(std::as_bytes(std::span(text)));
}

}  // namespace rondo
