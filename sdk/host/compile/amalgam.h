// Joins the runtime's source files into one text, without their compiler halves.
//
// It starts from the Frame and the files that are asked for, and follows their includes. A header
// x.h brings along x.cc and each x_*.cc that has no header and no op of its own, though an
// x_backward.cc only for training. What the known macros rule out is cut, as are an op's
// registration and explicit instantiations. The result stands in an unnamed namespace, so that the
// compiler drops what is not used and any number of models link into one program.

#ifndef RONDO_SDK_HOST_COMPILE_AMALGAM_H_
#define RONDO_SDK_HOST_COMPILE_AMALGAM_H_

#include <set>
#include <string>

#include "rondo/status.h"
#include "sdk/host/compile/runtime_files.h"

namespace rondo::emit {

struct AmalgamOptions {
  bool training = false;
  bool quantized = false;  // Whether any op may have narrow weights.
};

// Each of `roots` ends in the path of one of the files.
Result<std::string> Amalgamate(std::span<const SourceFile> files,
                               const std::set<std::string>& roots, const AmalgamOptions& options);

}  // namespace rondo::emit

#endif  // RONDO_SDK_HOST_COMPILE_AMALGAM_H_
