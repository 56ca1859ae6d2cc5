// Gives the fuzzers' seeds and past findings to their targets.

#include <cstring>
#include <filesystem>
#include <map>
#include <string>

#include "sdk/host/files.h"
#include "tests/fuzz/targets.h"

int main() {
  namespace fuzz = rondo::fuzz;
  const std::map<std::string, rondo::Status (*)(const rondo::Bytes&)> targets = {
      {".circle", fuzz::TryModel},    {".tflite", fuzz::TryModel},
      {".onnx", fuzz::TryModel},      {".npy", fuzz::TryNpy},
      {".csv", fuzz::TryCsv},         {".checkpoint", fuzz::TryCheckpoint},
      {".wav", fuzz::TryWav},         {".gz", fuzz::TryGzip},
      {".dates", fuzz::TryDates},     {".slot", fuzz::TrySlot},
      {".adapter", fuzz::TryAdapter}, {".update", fuzz::TryUpdate}};
  // The files that are refused, and a part of the reason. All others must be accepted.
  std::map<std::string, const char*> refusals = {
#include "tests/data/fuzz/refusals.inc"
  };

  int failures = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(RONDO_SOURCE_DIR "/tests/data")) {
    const auto target = targets.find(entry.path().extension());
    if (target == targets.end()) continue;
    std::fprintf(stderr, "%s\n", entry.path().c_str());
    const rondo::Status status =
        target->second(fuzz::ExpectValue(rondo::ReadFile(entry.path()), "a test file opens"));
    const auto refusal = refusals.extract(entry.path().filename());
    if (refusal ? std::strstr(status.message(), refusal.mapped()) != nullptr : status.ok())
      continue;
    std::fprintf(stderr, "  FAILED: expected '%s', got '%s'\n", refusal ? refusal.mapped() : "",
                 status.message());
    ++failures;
  }
  for (const auto& refusal : refusals)
    fuzz::Expect(false, "a listed file exists", refusal.first.c_str());
  return failures == 0 ? 0 : 1;
}
