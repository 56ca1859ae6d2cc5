#include "sdk/host/compile/runtime_files.h"

namespace rondo::emit {

std::span<const SourceFile> RuntimeFiles() {
  static constexpr SourceFile kFiles[] = {
#include "runtime_files.inc"
  };
  return kFiles;
}

}  // namespace rondo::emit
