// A specialised graph, compiled: flat lists of steps with every address planned.

#ifndef RONDO_ENGINE_PROGRAM_H_
#define RONDO_ENGINE_PROGRAM_H_

#include <array>
#include <string>
#include <vector>

#include "engine/frame.h"
#include "engine/tensor.h"

namespace rondo {

enum class Phase : std::uint8_t {
  kSetup,   // Once: packs frozen weights and computes what depends on constants alone.
  kUpdate,  // Whenever the trainable weights have changed: packs them.
  kForward,
  kBackward,  // After kForward, once the outputs' gradients have been added in.
};
inline constexpr int kPhaseCount = 4;

// The pointers that operands are relative to. The model's inputs and then its constants follow.
enum Base : std::uint32_t {
  kNullBase,
  kSharedBase,     // Written by kSetup and kUpdate only, so threads share it.
  kLocalBase,      // Activations and scratch. Nothing in it outlasts a run.
  kWeightsBase,    // The trainable weights, back to back in the order of Graph::parameters.
  kGradientsBase,  // Their gradients, laid out alike. kBackward adds to them.
  kFirstInputBase,
};

struct ProgramPort {
  DType type = DType::kFloat32;
  Shape shape;  // Of one call.
  std::size_t bytes = 0;
  Operand value;     // An output's is valid from the end of kForward.
  Operand gradient;  // Absent unless asked for. An output's is zero at the end of kForward.
};

struct Program {
  Program() = default;
  // Steps point into the vectors below, which a move leaves in place.
  Program(Program&&) = default;
  Program& operator=(Program&&) = default;

  int max_calls = 1;
  std::size_t shared_bytes = 0;
  std::size_t local_bytes = 0;
  std::size_t weight_count = 0;
  Work max_loop_work = 0;  // Of all trips of one run.
  std::vector<ProgramPort> inputs;
  std::vector<ProgramPort> outputs;

  std::array<std::vector<Step>, kPhaseCount> steps;
  std::vector<Operand> operands;
  std::vector<std::max_align_t> params;
  std::vector<Bytes> tables;  // What the params point to.
  std::vector<Bytes> constants;
  // Those constants that were folded. kSetup copies them into the arena.
  std::vector<int> folded_constants;
  std::string labels;  // Descriptions of nodes, each ending in a zero.

  // Frees the originals of the folded constants. kSetup cannot run again afterwards.
  void ReleaseFoldedConstants() {
    for (const int index : folded_constants) constants[index] = {};
  }
};

}  // namespace rondo

#endif  // RONDO_ENGINE_PROGRAM_H_
