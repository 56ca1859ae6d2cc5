// Rondo, through its public SDK alone.

#include "bench/checked.h"
#include "bench/engine.h"
#include "rondo/runner.h"
#include "rondo/trainer.h"

namespace rondo::bench {
namespace {

// Feeds the first sample in pieces of the runner's input size, in a cycle.
class Inference final : public Engine {
 public:
  Inference(Runner runner, const Workload& workload)
      : runner_(std::move(runner)),
        sample_(workload.x.data(), workload.x.size() / kSamples),
        piece_(runner_.inputs()[0].shape.size()),
        probabilities_(workload.classes) {}

  std::span<const float> Call() override {
    Check(runner_.Run(sample_.subspan(next_, piece_), probabilities_));
    next_ = next_ + piece_ < sample_.size() ? next_ + piece_ : 0;
    return probabilities_;
  }

 private:
  Runner runner_;
  std::span<const float> sample_;
  std::size_t piece_;
  std::size_t next_ = 0;
  std::vector<float> probabilities_;
};

class Training final : public Engine {
 public:
  Training(const Model& model, const Task& task, Precision precision)
      : trainer_(Checked(Trainer::Prepare(
            model,
            {.learning_rate = kLearningRate, .batch_size = task.batch, .precision = precision}))),
        batch_(DataSet(kSamples, task.workload.x, task.workload.labels).Slice(0, task.batch)) {}

  std::span<const float> Call() override {
    loss_ = Checked(trainer_.Step(batch_)).loss;
    return {&loss_, 1};
  }

 private:
  Trainer trainer_;
  DataSet batch_;
  float loss_ = 0;
};

}  // namespace

std::unique_ptr<Engine> MakeRondo(const Task& task, bool mixed) {
  const Precision precision = mixed ? Precision::kMixed : Precision::kFloat32;
  const Workload& workload = task.workload;
  const Model model = Checked(Model::Load(workload.file));
  if (task.mode == Mode::kTrain) return std::make_unique<Training>(model, task, precision);
  return std::make_unique<Inference>(
      Checked(task.mode == Mode::kInfer
                  ? Runner::Prepare(model, {.precision = precision})
                  : Runner::PrepareStream(model, {.input_shapes = {{1, 1, workload.features}},
                                                  .precision = precision})),
      workload);
}

}  // namespace rondo::bench
