// The insides of the C API's training handles.

#ifndef RONDO_SDK_C_TRAINER_H_
#define RONDO_SDK_C_TRAINER_H_

#include <memory>
#include <vector>

#include "rondo/trainer.h"
#include "sdk/c/boundary.h"

struct rondo_workers {
  std::shared_ptr<rondo::Workers> workers;
};

struct rondo_loss_graph {
  rondo::LossGraph graph;
};

struct rondo_teacher {
  rondo::Teacher teacher;
};

struct rondo_trainer {
  std::shared_ptr<rondo::Workers> workers;
  rondo::Trainer trainer;
  int default_epochs;
  bool fitting = false;

  // Room for a buffer per input and target, so that training allocates nothing. A fit's data sets
  // have their own, because its callbacks may evaluate.
  std::vector<rondo::ConstBuffer> call_buffers;
  std::vector<rondo::ConstBuffer> fit_buffers;
  std::vector<rondo::ConstBuffer> validation_buffers;
  std::vector<rondo_const_buffer> read_buffers;
};

namespace rondo::c {

class CallerSink final : public ByteSink {
 public:
  CallerSink(rondo_write_fn write, void* context) : write_(write), context_(context) {}

  Status Write(std::span<const std::byte> bytes) override {
    if (bytes.empty()) return {};
    return FromCallback("write", write_(context_, bytes.data(), bytes.size()));
  }

 private:
  rondo_write_fn write_;
  void* context_;
};

Result<TrainerOptions> ReadTrainerOptions(const Model& model, const rondo_trainer_options& given);

using FitFunction = Result<FitReport> (*)(void* context, Trainer& trainer, const DataSet& data,
                                          const FitOptions& options);

// Checks and translates the arguments of a fit, and calls `fit` with them.
Status Fit(rondo_trainer* trainer, const rondo_data* data, const rondo_fit_options* options,
           rondo_fit_report* report, FitFunction fit, void* context);

}  // namespace rondo::c

#endif  // RONDO_SDK_C_TRAINER_H_
