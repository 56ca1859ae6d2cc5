// Rondo's own source text, as it stood when this library was built.

#ifndef RONDO_SDK_HOST_COMPILE_RUNTIME_FILES_H_
#define RONDO_SDK_HOST_COMPILE_RUNTIME_FILES_H_

#include <span>

namespace rondo::emit {

struct SourceFile {
  const char* path;  // From the root of the project.
  const char* text;
};

std::span<const SourceFile> RuntimeFiles();

}  // namespace rondo::emit

#endif  // RONDO_SDK_HOST_COMPILE_RUNTIME_FILES_H_
