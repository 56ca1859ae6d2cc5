#include "sdk/training/batch_runner.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/built_ops.h"
#include "base/error.h"
#include "kernels/dispatch.h"
#include "kernels/vector.h"
#include "ops/elementwise/dropout.h"
#include "sdk/training/sample_source.h"

namespace rondo {
namespace {

std::size_t SampleBytes(const TensorInfo& info) { return info.shape.size() * SizeOf(info.type); }

std::size_t Locate(const Job& job, std::size_t position) {
  return SampleSource::Locate(job.data, job.order[job.first + position]);
}

Status InSample(const Status& status, std::size_t index) {
  return WithContext(status, "sample %lu", static_cast<unsigned long>(index));
}

}  // namespace

void Totals::Add(const Totals& other) {
  loss += other.loss;
  samples += other.samples;
  correct += other.correct;
  predictions += other.predictions;
}

Metrics Totals::Means() const {
  Metrics metrics{.samples = static_cast<std::size_t>(samples)};
  if (samples > 0) metrics.loss = static_cast<float>(loss / static_cast<double>(samples));
  if (predictions > 0)
    metrics.accuracy =
        static_cast<float>(static_cast<double>(correct) / static_cast<double>(predictions));
  return metrics;
}

BatchRunner::BatchRunner(const TrainingGraph& training, const MemoryPlan& plan,
                         const TrainerOptions& options, std::byte* arena)
    : training_(training),
      plan_(plan),
      arena_(arena),
      threads_(options.workers),
      seed_(options.seed),
      batch_size_(options.batch_size),
      calls_per_batch_(CallsPerBatch(training, options)),
      workers_(plan.layout.workers.size()),
      buffers_(training.inputs.size() + training.targets.size()) {
  for (std::size_t i = 0; i < workers_.size(); ++i) {
    const ArenaLayout::Worker& own = plan.layout.workers[i];
    workers_[i].executor = Executor(
        plan.program, {arena + plan.layout.shared, arena + own.local, arena + plan.layout.weights,
                       arena + own.gradients, arena + plan.layout.optimizer, &progress_});
    workers_[i].data.resize(buffers_.size());
    workers_[i].weights.resize(plan.summary.samples_at_once);
    if (IsBuilt("DROPOUT") && training.has_dropout) workers_[i].keys.resize(plan.program.max_calls);
    std::memset(arena + own.gradients, 0, plan.program.weight_count * sizeof(float));
  }
}

template <class Visit>
void BatchRunner::ForEachState(std::byte* states, Visit visit) const {
  for (int i = 0; i < std::ssize(training_.graph.variables); ++i) {
    const std::size_t bytes = training_.graph.variables[i].initial.byte_size();
    if (bytes > 0) visit(i, states, bytes);
    states += RoundUp(bytes * calls_per_batch_, sizeof(std::int64_t));
  }
}

void BatchRunner::ResetStates(std::byte* states) const {
  std::memset(states, 0, plan_.layout.state_bytes);
  ForEachState(states, [&](int variable, std::byte* values, std::size_t bytes) {
    for (int call = 0; call < calls_per_batch_; ++call)
      std::memcpy(values + call * bytes, training_.graph.variables[variable].initial.data.data(),
                  bytes);
  });
}

Status BatchRunner::SetUp() {
  ResetStreams();
  return workers_[0].executor.Run(Phase::kSetup);
}

Status BatchRunner::Optimize(optim::Progress& progress) {
  progress_ = progress;
  RONDO_TRY(workers_[0].executor.Run(Phase::kOptimize));
  progress = progress_;
  WeightsChanged();
  return {};
}

Result<Totals> BatchRunner::Run(const Job& job) {
  RONDO_TRY(SampleSource::Check(job.data, training_));
  for (const LossOutput& output : training_.outputs) {
    if (output.loss == Loss::kCustom && job.custom_loss == nullptr) {
      return InvalidArgument("output %d has a custom loss, which only Step and Accumulate take",
                             output.model_output);
    }
  }
  if (!packed_) RONDO_TRY(workers_[0].executor.Run(Phase::kUpdate));
  packed_ = true;
  if (!job.backward) ResetStates(arena_ + plan_.layout.evaluation_states);

  job_ = &job;
  const Status status = RunRounds();
  if (job.backward) GatherGradients();
  Totals totals;
  for (Worker& worker : workers_) totals.Add(std::exchange(worker.totals, {}));
  if (!status.ok()) return status;
  return totals;
}

// Shares are fixed by position and summed in order, so the result does not depend on timing.
Status BatchRunner::RunRounds() {
  const bool streams = !training_.graph.variables.empty();
  const std::size_t usable = job_->confusion.empty() ? workers_.size() : 1;
  for (std::size_t done = 0; done < job_->count;) {
    // A round takes at most one window of each stream.
    const std::size_t end =
        streams ? std::min(job_->count, RoundUp(done + 1, batch_size_)) : job_->count;
    const std::size_t share =
        std::min<std::size_t>(plan_.summary.samples_at_once,
                              RoundUp((end - done - 1) / usable + 1, training_.samples_per_call));
    for (std::size_t i = 0; i < workers_.size(); ++i) {
      workers_[i].first = done;
      workers_[i].count = i < usable ? static_cast<int>(std::min(share, end - done)) : 0;
      done += workers_[i].count;
      RONDO_TRY(Load(static_cast<int>(i)));
    }
    if (workers_.size() == 1 || workers_[1].count == 0) {
      RONDO_TRY(Compute(0));
      continue;
    }
    threads_->Run(
        [](void* context, int index) {
          auto& runner = *static_cast<BatchRunner*>(context);
          runner.workers_[index].status = runner.Compute(index);
        },
        this);
    for (Worker& worker : workers_) RONDO_TRY(std::move(worker.status));
  }
  return {};
}

Status BatchRunner::Load(int index) {
  Worker& worker = workers_[index];
  const ArenaLayout::Worker& own = plan_.layout.workers[index];
  Sample sample{std::span(buffers_).first(training_.inputs.size()),
                std::span(buffers_).subspan(training_.inputs.size())};
  // A fixed batch is filled up with copies of the last sample, which get no loss.
  const int slots = static_cast<int>(RoundUp(worker.count, training_.samples_per_call));
  for (int slot = 0; slot < slots; ++slot) {
    if (slot < worker.count) {
      const std::size_t chosen = Locate(*job_, worker.first + slot);
      RONDO_TRY(InSample(SampleSource::Read(job_->data, training_, chosen, sample), chosen));
    }
    worker.weights[slot] = sample.weight;
    if (training_.max_length > 0)
      reinterpret_cast<std::int32_t*>(arena_ + own.lengths)[slot] = sample.length;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const std::size_t bytes = buffers_[i].size * SizeOf(buffers_[i].type);
      worker.data[i] = own.staging.empty() ? static_cast<const std::byte*>(buffers_[i].data)
                                           : arena_ + own.staging[i];
      if (!own.staging.empty() && bytes > 0)
        std::memcpy(arena_ + own.staging[i] + slot * bytes, buffers_[i].data, bytes);
    }
  }
  return {};
}

Status BatchRunner::Compute(int index) {
  Worker& worker = workers_[index];
  if (worker.count == 0) return {};
  const kernels::FlushDenormals flush;
  const int per_call = training_.samples_per_call;
  const int calls = (worker.count - 1) / per_call + 1;
  const std::size_t first_call = worker.first % batch_size_ / per_call;
  std::byte* const states =
      arena_ + (job_->backward ? plan_.layout.states : plan_.layout.evaluation_states);

  int inputs = 0;
  for (; inputs < std::ssize(training_.inputs); ++inputs)
    worker.executor.BindInput(inputs, worker.data[inputs]);
  if (training_.max_length > 0)
    worker.executor.BindInput(inputs++, arena_ + plan_.layout.workers[index].lengths);
  for (std::size_t i = training_.inputs.size(); i < worker.data.size(); ++i)
    worker.executor.BindInput(inputs++, worker.data[i]);
  if (IsBuilt("DROPOUT") && training_.has_dropout) {
    for (int call = 0; call < calls; ++call) {
      const std::size_t sample = job_->taken + worker.first + call * per_call;
      worker.keys[call] = job_->backward ? DropoutKey(seed_, job_->step, sample) : kNoDropout;
    }
    worker.executor.BindInput(inputs++, worker.keys.data());
  }
  ForEachState(states, [&](int variable, std::byte* values, std::size_t bytes) {
    worker.executor.BindInput(inputs + variable, values + first_call * bytes);
  });

  RONDO_TRY(worker.executor.Run(Phase::kForward, calls));
  for (int slot = 0; slot < worker.count; ++slot) {
    const Status status = Score(index, slot);
    if (!status.ok()) return InSample(status, Locate(*job_, worker.first + slot));
  }
  if (job_->backward) RONDO_TRY(worker.executor.Run(Phase::kBackward, calls));

  // No gradient flows into the carried state, which is what truncates the backprop. A state that
  // is not finite would spoil every later window, so its stream keeps the one before.
  ForEachState(states, [&](int variable, std::byte* values, std::size_t bytes) {
    const ProgramPort& port = plan_.program.outputs[training_.first_state_output() + variable];
    for (int call = 0; call < calls; ++call) {
      const std::size_t used =
          bytes * std::min(per_call, worker.count - call * per_call) / per_call;
      const std::byte* const state = worker.executor.At(port.value, call);
      const bool finite = port.type != DType::kFloat32 ||
                          std::isfinite(kernels::Sum(reinterpret_cast<const float*>(state),
                                                     static_cast<int>(used / sizeof(float))));
      if (finite) std::memmove(values + (first_call + call) * bytes, state, used);
    }
  });
  return {};
}

Status BatchRunner::Score(int index, int slot) {
  Worker& worker = workers_[index];
  const auto* const lengths =
      reinterpret_cast<const std::int32_t*>(arena_ + plan_.layout.workers[index].lengths);
  const float weight = worker.weights[slot];
  const int call = slot / training_.samples_per_call;
  // This sample's part of a port that has `size` elements for each, or null.
  const auto part = [&](const Operand& operand, int size) {
    return operand.base == kNullBase ? nullptr
                                     : worker.executor.At<float>(operand, call) +
                                           slot % training_.samples_per_call * size;
  };
  bool labelled = training_.has_teacher;
  for (std::size_t i = 0; i < training_.outputs.size(); ++i) {
    const LossOutput& output = training_.outputs[i];
    const ProgramPort& port = plan_.program.outputs[i];
    const int rows = output.rows_per_step > 0 ? output.rows_per_step * lengths[slot] : output.rows;
    labelled |= !IsCrossEntropy(output.loss);
    if (output.loss == Loss::kCustom) {
      if (weight != 1) return InvalidArgument("a custom loss must apply its weight itself");
      const auto size = static_cast<std::size_t>(rows);
      worker.totals.loss += job_->custom_loss->Compute(worker.first + slot, output.model_output,
                                                       {part(port.value, output.rows), size},
                                                       {part(port.gradient, output.rows), size});
      continue;
    }
    worker.totals.loss += weight * *part(port.value, 1);
    if (float* const gradient = part(port.gradient, 1)) *gradient += weight;

    const TensorInfo& target = training_.targets[output.target];
    const std::byte* const labels =
        worker.data[training_.inputs.size() + output.target] + slot * SampleBytes(target);
    if (IsBuilt("CTC_LOSS") && output.loss == Loss::kCtc) {
      RONDO_TRY(CheckCtcLabels({reinterpret_cast<const std::int32_t*>(labels), target.shape.size()},
                               rows, output.columns));
    }
    if (!IsCrossEntropy(output.loss)) continue;
    const float* const logits = i > 0 ? nullptr
                                      : part(plan_.program.outputs[training_.outputs.size()].value,
                                             output.rows * output.columns);
    Tally tally{.confusion = job_->confusion};
    RONDO_TRY(StatusOf(
        TallyLabels(KindOfLoss(output.loss), logits, labels, rows, output.columns, tally)));
    labelled |= tally.predictions > 0;
    if (i == 0) worker.totals.Add({0, 0, tally.correct, tally.predictions});
  }
  worker.totals.samples += labelled ? 1 : 0;
  return {};
}

void BatchRunner::GatherGradients() {
  const auto gradients = [&](std::size_t worker) {
    return reinterpret_cast<float*>(arena_ + plan_.layout.workers[worker].gradients);
  };
  const int count = static_cast<int>(plan_.program.weight_count);
  for (std::size_t worker = 1; worker < workers_.size(); ++worker) {
    kernels::Add(gradients(0), gradients(worker), gradients(0), count);
    std::fill_n(gradients(worker), count, 0.0F);
  }
}

}  // namespace rondo
