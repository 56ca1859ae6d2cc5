// Adaptation on files, as `rondo adapt` does it. Link rondo::host.

#ifndef RONDO_ADAPT_FILES_H_
#define RONDO_ADAPT_FILES_H_

#include <string>
#include <vector>

#include "rondo/adapt.h"
#include "rondo/data_files.h"

#pragma GCC visibility push(default)

namespace rondo {

struct AdaptFilesOptions {
  // Its files for validation are the examples to keep, in place of AdaptOptions::keep.
  ExampleFiles files;
  AdaptOptions adapt;
  // Each is written unless it is empty. The first is as for SaveModel, and may be the model's own
  // file. The second takes the adapter alone, and needs a rank.
  std::string output;
  std::string adapter;
  std::vector<std::string> inputs;  // Further files that the job reads, and may not write.
};

struct AdaptFilesReport {
  Adapted adapted;
  std::vector<std::string> notes;  // What was passed over or assumed in the files.
};

// What would keep the result from being saved is refused before the work.
Result<AdaptFilesReport> AdaptFiles(const Model& model, const AdaptFilesOptions& options);

// ApplyAdapter, from a file.
Result<Model> ApplyAdapterFile(const Model& shipped, const std::string& path);

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_ADAPT_FILES_H_
