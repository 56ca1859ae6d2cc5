// What a plan may know of the processor that it will run on.

#ifndef RONDO_KERNELS_CORE_H_
#define RONDO_KERNELS_CORE_H_

namespace rondo::kernels {

// The default is a microcontroller without vectors, whose plans are right on any core.
struct Core {
  int lanes = 1;  // Floats in a vector.
  // Whether memory is plenty and its caches decide the speed. Plans then take many rows at once,
  // and pack weights for this process's own instruction set, so they run nowhere else.
  bool has_caches = false;
};

// The core that this process runs on, with its active instruction set.
Core HostCore();

}  // namespace rondo::kernels

#endif  // RONDO_KERNELS_CORE_H_
