// Bounds on what a file may ask for, so that a bad one is refused quickly. They are far above what
// real models need. A build changes one by defining its macro.

#ifndef RONDO_BASE_LIMITS_H_
#define RONDO_BASE_LIMITS_H_

#include <cstddef>

#ifndef RONDO_MAX_NODES
#define RONDO_MAX_NODES 1000000
#endif
#ifndef RONDO_MAX_NESTING
#define RONDO_MAX_NESTING 16
#endif
#ifndef RONDO_MAX_WORK_MILLIONS
#define RONDO_MAX_WORK_MILLIONS 2000
#endif
#ifndef RONDO_MAX_LOOP_WORK_MILLIONS
#define RONDO_MAX_LOOP_WORK_MILLIONS 4000
#endif
#ifndef RONDO_MAX_INPUT_MIB
#define RONDO_MAX_INPUT_MIB 8
#endif
#ifndef RONDO_MAX_FOLDED_MIB
#define RONDO_MAX_FOLDED_MIB 256
#endif
#ifndef RONDO_MAX_ARENA_MIB
#define RONDO_MAX_ARENA_MIB 1024
#endif

namespace rondo {

inline constexpr int kMaxNodes = RONDO_MAX_NODES;      // Counting each unrolled copy.
inline constexpr int kMaxNesting = RONDO_MAX_NESTING;  // Of loops and branches.
// Operations (engine/work.h) in one call. A model's weights and its dynamic axes earn it more of
// the first. The second is for the loops whose number of trips is not known.
inline constexpr double kMaxWork = 1e6 * RONDO_MAX_WORK_MILLIONS;
inline constexpr double kMaxLoopWork = 1e6 * RONDO_MAX_LOOP_WORK_MILLIONS;
// Of a model's inputs, when their dynamic axes are 1. Its weights earn it more.
inline constexpr std::size_t kMaxInputBytes = std::size_t{RONDO_MAX_INPUT_MIB} << 20;
inline constexpr std::size_t kMaxFoldedBytes = std::size_t{RONDO_MAX_FOLDED_MIB} << 20;
inline constexpr std::size_t kMaxArenaBytes = std::size_t{RONDO_MAX_ARENA_MIB} << 20;

}  // namespace rondo

#endif  // RONDO_BASE_LIMITS_H_
