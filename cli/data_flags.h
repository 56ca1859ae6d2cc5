// The flags that say how to read data files.

#ifndef RONDO_CLI_DATA_FLAGS_H_
#define RONDO_CLI_DATA_FLAGS_H_

#include <string>
#include <vector>

#include "rondo/data_files.h"

namespace rondo::cli {

std::vector<std::string> DataFlags();

Result<DataOptions> DataOptionsFromFlags();
// Those, with --x, --y and --lengths.
Result<ExampleFiles> ExampleFilesFromFlags();

// To standard error.
void PrintNotes(const std::vector<std::string>& notes);

}  // namespace rondo::cli

#endif  // RONDO_CLI_DATA_FLAGS_H_
