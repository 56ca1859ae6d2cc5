// Distillation: a frozen model's graph beside the one that trains, and a loss between the two.

#ifndef RONDO_SDK_TRAINING_TEACHER_H_
#define RONDO_SDK_TRAINING_TEACHER_H_

#include "sdk/training/training_graph.h"

namespace rondo {

// The code for it is reached through this alone, so only a program that makes one links that.
struct Teacher::Impl {
  // Blends the first output's losses with those against the teacher. `values` is what they took.
  Status (*add)(TrainingGraph& training, const TrainerOptions& options, TensorId values);
  Model model;
  float weight;
  float temperature;
  std::uint32_t id;  // Of all three, for checkpoints. Never 0.
};

struct TeacherAccess {
  static const auto& ImplOf(const Teacher& teacher) { return *teacher.impl_; }
  static const auto& PointerOf(const Teacher& teacher) { return teacher.impl_; }
};

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_TEACHER_H_
