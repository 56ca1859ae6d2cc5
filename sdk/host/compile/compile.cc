#include "rondo/compile.h"

#include <strings.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/error.h"
#include "rondo/adapt.h"
#include "rondo/host.h"
#include "sdk/host/compile/sources.h"
#include "sdk/host/compile/spelling.h"
#include "sdk/host/files.h"

namespace rondo {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestName = 64;
constexpr std::size_t kLargestPage = 1 << 20;

constexpr std::string_view kKeywords =
    " auto bool break case char const continue default do double else enum extern false float for"
    " goto if inline int long register restrict return short signed sizeof static struct switch"
    " true typedef union unsigned void volatile while ";
// With the folder on the include path, NAME.h would take the place of these.
constexpr std::string_view kSystemHeaders =
    " _ansi _newlib_version alloca arm_acle arm_mve arm_mve_types assert complex ctype endian errno"
    " features fenv float ieeefp inttypes iso646 limits locale math newlib pthread reent sched "
    "setjmp"
    " signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings tgmath"
    " threads time uchar unistd wchar wctype ";

Status CheckName(const std::string& name) {
  const auto is_letter = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '_');
  };
  if (name.empty() || !std::ranges::all_of(name, is_letter) || std::isdigit(name[0]) != 0 ||
      kKeywords.find(" " + name + " ") != kKeywords.npos) {
    return InvalidArgument(
        "the name %s is no C identifier; use letters, digits and _, as in wake_word",
        emit::Quoted(name).c_str());
  }
  if (name.size() > kLongestName)
    return InvalidArgument("the name has %zu letters, expected at most %zu", name.size(),
                           kLongestName);
  std::string lower = name;  // Some file systems ignore case.
  std::ranges::transform(lower, lower.begin(), [](char c) { return std::tolower(c); });
  if (kSystemHeaders.find(" " + lower + " ") == kSystemHeaders.npos) return {};
  return InvalidArgument("the name \"%s\" would hide the C library's %s.h; choose another",
                         name.c_str(), lower.c_str());
}

// Two such models would have the same macros, and on some file systems the same files.
Status RefuseNamesake(const fs::path& folder, const std::string& name) {
  const std::string own = name + "_rondo_runtime.h";
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string other = entry.path().filename();
    if (other != own && strcasecmp(other.c_str(), own.c_str()) == 0)
      return InvalidArgument("the name \"%s\" differs only in case from that of '%s'", name.c_str(),
                             entry.path().c_str());
  }
  return {};
}

Status RefuseToLoseWork(const Destination& file) {
  if (!file.replaces()) return {};
  RONDO_ASSIGN(const Bytes old, MapFile(file.path()));
  const std::string_view text(reinterpret_cast<const char*>(old.data()), old.size());
  if (text.substr(0, text.find('\n')).find(emit::kBanner) != text.npos) return {};
  return InvalidArgument("'%s' is there already, and is not Rondo's; name another folder",
                         file.path().c_str());
}

Status WriteAll(const fs::path& folder, const std::vector<emit::GeneratedFile>& files,
                std::vector<std::string> taken, FirmwareReport& report) {
  std::vector<Destination> destinations;
  for (const auto& [name, text] : files) {
    RONDO_ASSIGN(Destination file, Destination::Claim(folder / name, taken));
    RONDO_TRY(RefuseToLoseWork(file));
    RONDO_TRY(file.Write(std::as_bytes(std::span(text))));
    RONDO_TRY(file.Sync());
    taken.push_back(file.path());
    report.files.push_back(file.path());
    destinations.push_back(std::move(file));
  }
  for (Destination& file : destinations) RONDO_TRY(file.Commit());
  return {};
}

}  // namespace

Result<FirmwareReport> CompileFirmware(const Model& model, const std::string& folder,
                                       const FirmwareOptions& options) {
  RONDO_TRY(CheckName(options.name));
  if (folder.empty()) return InvalidArgument("the name of the folder to write is empty");
  if (options.target > FirmwareTarget::kCortexM55) return InvalidArgument("the target is unknown");
  if (options.page_bytes < 1 || options.page_bytes > kLargestPage)
    return InvalidArgument("`page_bytes` is %zu, expected 1 to %zu", options.page_bytes,
                           kLargestPage);
  FirmwareOptions whole = options;
  if (options.adaptation && !options.training) whole.training.emplace();
  RONDO_ASSIGN(const Model grown,
               WithNewClasses(model, options.adaptation ? options.adaptation->new_classes : 0));
  RONDO_TRY(RefuseNamesake(folder, options.name));
  FirmwareReport report;
  RONDO_ASSIGN(const std::vector<emit::GeneratedFile> files,
               emit::GenerateSources(grown, whole, report));

  std::error_code error;
  std::vector<fs::path> made;  // The innermost first.
  for (fs::path path = folder; !path.empty() && !fs::exists(fs::symlink_status(path, error));
       path = path.parent_path())
    made.push_back(path);
  fs::create_directories(folder, error);
  const Status status =
      error ? IoError("cannot make the folder '%s': %s", folder.c_str(), error.message().c_str())
            : WriteAll(folder, files, FilesOf(model), report);
  if (status.ok()) return report;
  for (const fs::path& path : made) fs::remove(path, error);
  return status;
}

}  // namespace rondo
