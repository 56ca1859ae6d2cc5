// A folder of recordings, with a sub-folder for each class, as one array of samples.

#ifndef RONDO_SDK_HOST_DATA_FOLDERS_H_
#define RONDO_SDK_HOST_DATA_FOLDERS_H_

#include <string>

#include "sdk/host/data/samples.h"

namespace rondo {

bool IsFolder(const std::string& path, const Reading& reading);

// Each file gives the samples that it would give alone, in the order of the files' paths. With
// `labelled`, the result has a label for each, from the name of its sub-folder.
Result<DataFile> ReadFolder(const std::string& path, const SampleSpec& spec, CsvOptions options,
                            const Reading& reading, bool labelled);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_FOLDERS_H_
