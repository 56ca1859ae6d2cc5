// A specialised graph, compiled: flat lists of steps with every address planned.

#ifndef RONDO_ENGINE_PROGRAM_H_
#define RONDO_ENGINE_PROGRAM_H_

#include <array>
#include <string>
#include <vector>

#include "engine/routine.h"
#include "engine/tensor.h"

namespace rondo {

enum class Phase : std::uint8_t {
  kSetup,   // Once: packs frozen weights and computes what depends on constants alone.
  kUpdate,  // Whenever the trainable weights have changed: packs them.
  kForward,
  kBackward,  // After kForward, once the outputs' gradients have been added in.
  kOptimize,  // Moves the weights along their gradients, and clears those.
};
inline constexpr int kPhaseCount = 5;

struct ProgramPort {
  DType type = DType::kFloat32;
  Shape shape;  // Of one call.
  std::size_t bytes = 0;
  Operand value;     // An output's is valid from the end of kForward.
  Operand gradient;  // Absent unless asked for. An output's is zero at the end of kForward.
};

struct Constant {
  Bytes data;
  DType type = DType::kUInt8;
  const TypeSource* entry = nullptr;  // In place of `type`, for an op's table.
  int label = 0;                      // Its name, in a build that emits.
};

// What the compiler knows of a step, and the runtime need not.
struct StepOrigin {
  Routine routine;
  int label = 0;  // Where the node's description starts in the program's labels.
};

struct Program {
  Program() = default;
  // Steps point into the vectors below, which a move leaves in place.
  Program(Program&&) = default;
  Program& operator=(Program&&) = default;

  int max_calls = 1;
  std::size_t prepared_bytes = 0;
  std::size_t packed_bytes = 0;
  std::size_t local_bytes = 0;
  std::size_t weight_count = 0;
  std::int64_t max_loop_work = 0;  // Of all trips of one run.
  std::vector<ProgramPort> inputs;
  std::vector<ProgramPort> outputs;

  std::array<std::vector<Step>, kPhaseCount> steps;
  std::array<std::vector<StepOrigin>, kPhaseCount> origins;
  std::vector<Operand> operands;
  std::vector<std::max_align_t> params;
  std::vector<Constant> constants;
  // Those constants that were folded. kSetup copies them into the arena.
  std::vector<int> folded_constants;
  std::string labels;  // Descriptions of nodes, each ending in a zero.

  // The part of an arena that threads share: what is prepared, then what is packed.
  std::size_t shared_bytes() const { return SaturatingAdd(prepared_bytes, packed_bytes); }

  // Frees the originals of the folded constants. kSetup cannot run again afterwards.
  void ReleaseFoldedConstants() {
    for (const int index : folded_constants) constants[index].data = {};
  }
};

}  // namespace rondo

#endif  // RONDO_ENGINE_PROGRAM_H_
