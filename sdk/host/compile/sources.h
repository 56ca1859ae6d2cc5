// The files of a compiled model.

#ifndef RONDO_SDK_HOST_COMPILE_SOURCES_H_
#define RONDO_SDK_HOST_COMPILE_SOURCES_H_

#include <string>
#include <string_view>
#include <vector>

#include "rondo/compile.h"

namespace rondo::emit {

// In the first line of each.
inline constexpr std::string_view kBanner = "Written by rondo compile";

struct GeneratedFile {
  std::string name;
  std::string text;
};

// It fills in the report, but for its files.
Result<std::vector<GeneratedFile>> GenerateSources(const Model& model,
                                                   const FirmwareOptions& options,
                                                   FirmwareReport& report);

}  // namespace rondo::emit

#endif  // RONDO_SDK_HOST_COMPILE_SOURCES_H_
