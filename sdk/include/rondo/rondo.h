// Rondo's C API, for C99 and later. docs/sdk.md is its manual.
//
// Errors    A function that can fail returns a rondo_status, and explains a failure in its last
//           argument, which may be NULL. Any other pointer may be NULL only where it says so. A
//           function that cannot fail takes a NULL handle too, and returns zeros for it.
// Handles   Each is the caller's to free, in any order. A failure to make one gives NULL.
// Options   Write `rondo_trainer_options options = {.struct_size = sizeof options};`. A field left
//           at zero takes its default, as do all if the options are NULL. Later releases add fields
//           to the structs that have a struct_size, and to no others, and take the smaller structs
//           of earlier releases.
// Memory    Only the functions that make a handle, plan, check gradients, give a signature, write a
//           model or take a path allocate, and those that fail. Nothing that the caller passes is
//           kept, unless it says so.
// Threads   There is no global state. A model is immutable, and any number of threads may use it at
//           once. Any other handle is for one thread at a time.

#ifndef RONDO_RONDO_H_
#define RONDO_RONDO_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

#ifdef __cplusplus
extern "C" {
#endif

// The library's release, as "0.1.0".
const char* rondo_version(void);

// ---- Errors -------------------------------------------------------------------------------------

typedef int rondo_status;
enum {
  RONDO_OK = 0,
  RONDO_INVALID_ARGUMENT = 1,  // The caller's options or data are wrong.
  RONDO_INVALID_FILE = 2,      // A model or a checkpoint is damaged or contradicts itself.
  RONDO_UNSUPPORTED = 3,       // The input is valid, but Rondo cannot do this with it.
  RONDO_OUT_OF_MEMORY = 4,     // An arena, a budget or a limit is too small.
  RONDO_IO_ERROR = 5,          // A read or a write was refused.
  RONDO_NOT_FINITE = 6         // A loss or a gradient is NaN or infinite.
};

// Written only on failure. The message names the cause, and always ends in a NUL.
typedef struct rondo_error {
  rondo_status status;
  char message[508];
} rondo_error;

// ---- Tensors, which are dense and row-major -----------------------------------------------------

typedef int rondo_dtype;
enum {
  RONDO_FLOAT32 = 0,
  RONDO_FLOAT64 = 1,
  RONDO_FLOAT16 = 2,
  RONDO_BFLOAT16 = 3,
  RONDO_INT8 = 4,
  RONDO_UINT8 = 5,
  RONDO_INT16 = 6,
  RONDO_INT32 = 7,
  RONDO_INT64 = 8,
  RONDO_BOOL = 9
};

#define RONDO_MAX_RANK 8
typedef struct rondo_shape {
  int rank;
  int dims[RONDO_MAX_RANK];
} rondo_shape;

// The caller's array. Its size counts elements.
typedef struct rondo_buffer {
  rondo_dtype type;
  void* data;
  size_t size;
} rondo_buffer;

typedef struct rondo_const_buffer {
  rondo_dtype type;
  const void* data;
  size_t size;
} rondo_const_buffer;

// What a tensor is to a handle. A handle has no tensors in the roles that it does not list.
typedef int rondo_role;
enum {
  RONDO_ROLE_INPUT = 0,
  RONDO_ROLE_OUTPUT = 1,
  RONDO_ROLE_PARAMETER = 2,
  RONDO_ROLE_STATE = 3,
  RONDO_ROLE_TARGET = 4
};

typedef struct rondo_tensor_info {
  const char* name;  // Lives as long as the handle.
  rondo_dtype type;
  rondo_shape shape;
  size_t size;            // The number of elements.
  unsigned dynamic_axes;  // A bit per axis that takes other sizes too.
  float scale;            // If not 0, it is quantised: real = scale * (code - zero_point).
  int zero_point;
} rondo_tensor_info;

// Takes the next piece of a file. Anything but RONDO_OK stops the writing, and is passed on.
typedef rondo_status (*rondo_write_fn)(void* context, const void* bytes, size_t size);

// ---- Models -------------------------------------------------------------------------------------

typedef struct rondo_model rondo_model;

typedef struct rondo_load_options {
  size_t struct_size;
  bool skip_fusion;                 // Leaves loops as they are. The results agree either way.
  const rondo_shape* input_shapes;  // Default sizes for dynamic axes: one shape per input, or none.
  size_t input_count;
  const char* signature;  // Overrides parts of it, as in "x.batch=1,x.time=0,h.state=next_h".
} rondo_load_options;

// Reads a Circle or TFLite file. Weights are not copied, so the bytes may be in flash, and must
// outlive the model and everything made from it.
rondo_status rondo_model_load(const void* bytes, size_t size, const rondo_load_options* options,
                              rondo_model** model, rondo_error* error);
// The same for a file that Rondo has saved. It links none of the fusion code.
rondo_status rondo_model_load_fused(const void* bytes, size_t size, rondo_model** model,
                                    rondo_error* error);
void rondo_model_free(rondo_model* model);

// Its inputs, outputs and parameters, which have names such as "gru_0/input_weights".
size_t rondo_model_count(const rondo_model* model, rondo_role role);
rondo_status rondo_model_tensor(const rondo_model* model, rondo_role role, size_t index,
                                rondo_tensor_info* info, rondo_error* error);
rondo_status rondo_model_read_parameter(const rondo_model* model, const char* name, float* values,
                                        size_t size, rondo_error* error);

// What the axes of an input or an output mean (docs/signature.md). -1 stands for none.
typedef struct rondo_port_signature {
  int batch_axis;
  int time_axis;
  int state_partner;  // For an input, the output that is its next value. For that output, the
                      // input.
} rondo_port_signature;

rondo_status rondo_model_signature(const rondo_model* model, rondo_role role, size_t index,
                                   rondo_port_signature* port, rondo_error* error);

// Writes a Circle file.
rondo_status rondo_model_write(const rondo_model* model, rondo_write_fn write, void* context,
                               rondo_error* error);

// ---- Inference ----------------------------------------------------------------------------------

typedef struct rondo_runner rondo_runner;

// In mixed precision, large products round their factors to 16 bits where the core gains from it.
typedef int rondo_precision;
enum { RONDO_PRECISION_FLOAT32 = 0, RONDO_PRECISION_MIXED = 1 };

typedef struct rondo_runner_options {
  size_t struct_size;
  // The shapes of one call: one per input, or none for the model's own. They may differ from the
  // model's on its dynamic axes, and for a stream in the number of steps too.
  const rondo_shape* input_shapes;
  size_t input_count;
  int batch_size;  // How many calls to compute together (1). It changes speed and memory only.
  // Working memory, aligned to 64 bytes, which must outlive the runner. Without it the runner
  // allocates its own.
  void* arena;
  size_t arena_bytes;
  // For a stream of a model whose state is among its inputs and outputs: "auto", or "IN:OUT,..."
  // with names or positions. The runner carries those over, and has only the other ports.
  const char* state;
  rondo_precision precision;
} rondo_runner_options;

// Each call of this runner starts from a fresh state. Planning gives the arena that it would need.
rondo_status rondo_runner_prepare(const rondo_model* model, const rondo_runner_options* options,
                                  rondo_runner** runner, rondo_error* error);
rondo_status rondo_runner_plan(const rondo_model* model, const rondo_runner_options* options,
                               size_t* arena_bytes, rondo_error* error);
// Each call of this one continues from the one before.
rondo_status rondo_runner_prepare_stream(const rondo_model* model,
                                         const rondo_runner_options* options, rondo_runner** runner,
                                         rondo_error* error);
rondo_status rondo_runner_plan_stream(const rondo_model* model, const rondo_runner_options* options,
                                      size_t* arena_bytes, rondo_error* error);
void rondo_runner_free(rondo_runner* runner);

// The inputs and outputs of one call, and the states that a stream carries.
size_t rondo_runner_count(const rondo_runner* runner, rondo_role role);
rondo_status rondo_runner_tensor(const rondo_runner* runner, rondo_role role, size_t index,
                                 rondo_tensor_info* info, rondo_error* error);
size_t rondo_runner_arena_bytes(const rondo_runner* runner);

// One buffer per input and per output, each holding the same number of calls back to back.
rondo_status rondo_runner_run(rondo_runner* runner, const rondo_const_buffer* inputs,
                              size_t input_count, const rondo_buffer* outputs, size_t output_count,
                              rondo_error* error);

void rondo_runner_reset_state(rondo_runner* runner);
rondo_status rondo_runner_read_state(const rondo_runner* runner, size_t index,
                                     const rondo_buffer* values, rondo_error* error);
rondo_status rondo_runner_write_state(rondo_runner* runner, size_t index,
                                      const rondo_const_buffer* values, rondo_error* error);

// ---- Workers, to share a training batch among ---------------------------------------------------

typedef struct rondo_workers rondo_workers;

// Calls task(argument, i) for each i below the workers' count, in parallel, and returns when all
// those calls have.
typedef void (*rondo_parallel_fn)(void* context, void (*task)(void* argument, int index),
                                  void* argument);

// Over the caller's own threads. `context` is kept.
rondo_status rondo_workers_create(int count, rondo_parallel_fn run, void* context,
                                  rondo_workers** workers, rondo_error* error);
void rondo_workers_free(rondo_workers* workers);

// ---- Preparing to train -------------------------------------------------------------------------

typedef struct rondo_trainer rondo_trainer;

typedef int rondo_loss;
enum {
  RONDO_LOSS_AUTO = 0,  // After a softmax the sparse cross-entropy, a sigmoid the binary, else MSE.
  RONDO_LOSS_IGNORED = 1,               // The output has no target.
  RONDO_LOSS_CUSTOM = 2,                // Nor has this one: see rondo_data.custom_loss.
  RONDO_LOSS_SPARSE_CROSS_ENTROPY = 3,  // Targets are int32 class indices. For the others they are
  RONDO_LOSS_CROSS_ENTROPY = 4,         // float32, shaped like the output.
  RONDO_LOSS_BINARY_CROSS_ENTROPY = 5,
  RONDO_LOSS_MSE = 6,
  RONDO_LOSS_MAE = 7,
  RONDO_LOSS_HUBER = 8,  // With a delta of 1.
  RONDO_LOSS_CTC = 9,    // Targets are int32 classes from 1, padded with -1. Class 0 is the blank.
  RONDO_LOSS_GRAPH = 10  // One of loss_graphs, whose second input describes the target.
};

// A loss that is a model: from one sample's output and its target to one value. It keeps what it
// needs of the model, and a trainer keeps what it needs of it.
typedef struct rondo_loss_graph rondo_loss_graph;
rondo_status rondo_loss_graph_create(const rondo_model* model, rondo_loss_graph** graph,
                                     rondo_error* error);
void rondo_loss_graph_free(rondo_loss_graph* graph);

// A frozen model to distil from, which takes the same inputs. It has this share of the loss, at
// this temperature; 0.5 and 2 are usual. It keeps what it needs of the model, as a trainer does of
// it.
typedef struct rondo_teacher rondo_teacher;
rondo_status rondo_teacher_create(const rondo_model* model, float weight, float temperature,
                                  rondo_teacher** teacher, rondo_error* error);
void rondo_teacher_free(rondo_teacher* teacher);

// Sets each of `classes` weights to labels / (classes * the labels of that class), without those
// that are -1. A class that never occurs gets 1.
rondo_status rondo_balanced_class_weights(const int32_t* labels, size_t count, float* weights,
                                          int classes, rondo_error* error);

typedef int rondo_optimizer;
enum {
  RONDO_OPTIMIZER_SGD = 1,
  RONDO_OPTIMIZER_ADAM = 2,
  RONDO_OPTIMIZER_ADAMW = 3,
  RONDO_OPTIMIZER_RMSPROP = 4
};

typedef int rondo_decay;
enum {
  RONDO_DECAY_CONSTANT = 0,
  RONDO_DECAY_LINEAR = 1,
  RONDO_DECAY_COSINE = 2,
  RONDO_DECAY_EXPONENTIAL = 3
};

// Defaults are in brackets. docs/training.md explains each setting.
typedef struct rondo_trainer_options {
  size_t struct_size;
  bool from_model;  // Takes the defaults from the model's CIRCLE_TRAINING metadata, if it has any.

  rondo_loss loss;                   // For the first output.
  const rondo_loss* further_losses;  // For the later ones, which otherwise have none.
  size_t further_loss_count;
  // ("all"), "none", "last:N" for the last N layers that have parameters, or parameter and layer
  // names separated by commas, in which * stands for any text. The rest is frozen.
  const char* trainable;
  bool add_biases;  // Gives zeros to train to the layers that have no bias.

  rondo_optimizer optimizer;  // (Adam), with the formulas of torch.optim.
  float learning_rate;        // (0.001, or 0.01 for RMSprop)
  int batch_size;             // (32)
  float momentum;             // For SGD and RMSprop.
  float weight_decay;         // (0.01 for AdamW) For none there, pass FLT_MIN.
  float clip_norm;            // Bounds the global norm of the gradient.
  float beta1;                // (0.9) For a beta of 0, pass FLT_MIN.
  float beta2;                // (0.999)
  float epsilon;              // (1e-8)
  bool sum_over_batch;        // Steps along the sum of the samples' gradients, not the mean.

  // The rate climbs linearly over the warm-up, then decays to final_fraction of itself.
  rondo_decay decay;
  float final_fraction;  // (0.01 for an exponential decay)
  int64_t warmup_steps;
  int64_t total_steps;  // With the warm-up. (The length of the fit.)

  // Each input's shape for one sample, without a batch axis; or none for the model's own.
  const rondo_shape* sample_shapes;
  size_t input_count;
  bool variable_lengths;  // Samples come with a length; their later steps count for nothing.
  bool stream;            // Sample i of each batch is the next window of stream i.
  bool keep_best;         // A fit ends on the weights that validated best.

  size_t memory_budget;  // The most bytes of arena. The fastest plan that fits is taken.
  // Aligned to 64 bytes, and must outlive the trainer. Its size is a budget too. Without it the
  // trainer allocates its own.
  void* arena;
  size_t arena_bytes;
  rondo_workers* workers;  // The trainer keeps them alive. They serve one call at a time.

  // Backprop through the calls of a model that takes a frame at a time: "auto", or "IN:OUT,...". A
  // sample is then [calls, ...], and only the unpaired inputs and outputs count (docs/state.md).
  const char* state;
  // The outputs whose target is for a sample's last call. The others have one for every call.
  const int* last_call_outputs;
  size_t last_call_output_count;
  int calls;  // Of a sample, unless sample_shapes tells.

  const char* freeze;  // What does not train although `trainable` has it, named in the same way.
  const float* class_weights;  // For the first loss, which must be a cross-entropy.
  size_t class_weight_count;
  float label_smoothing;  // For the cross-entropies, from 0 to 1.
  int max_labels;         // The size of a target for CTC. (The output's steps.)
  // One for each output with RONDO_LOSS_GRAPH, or one for all.
  const rondo_loss_graph* const* loss_graphs;
  size_t loss_graph_count;

  int rank;       // Trains adapters of this rank in place of dense and recurrent layers' weights.
  float dropout;  // Zeroes this share of what one layer hands to the next.
  uint64_t seed;  // Of those two.
  const rondo_teacher* teacher;

  rondo_precision precision;
} rondo_trainer_options;

// How a trainer spends its memory. The sizes after the first add up to it.
typedef struct rondo_training_plan {
  size_t arena_bytes;
  size_t weight_bytes;
  size_t gradient_bytes;
  size_t optimizer_bytes;
  size_t packed_bytes;
  size_t activation_bytes;
  int samples_at_once;  // Per worker.
  int stretch;          // If not 0, backprop recomputes the activations, this many steps at a time.
} rondo_training_plan;

// The trainer owns a copy of the trainable weights. Planning says what preparing would do.
rondo_status rondo_trainer_prepare(const rondo_model* model, const rondo_trainer_options* options,
                                   rondo_trainer** trainer, rondo_error* error);
rondo_status rondo_trainer_plan(const rondo_model* model, const rondo_trainer_options* options,
                                rondo_training_plan* plan, rondo_error* error);
void rondo_trainer_free(rondo_trainer* trainer);

// The inputs and targets of one sample, and the trainable parameters.
size_t rondo_trainer_count(const rondo_trainer* trainer, rondo_role role);
rondo_status rondo_trainer_tensor(const rondo_trainer* trainer, rondo_role role, size_t index,
                                  rondo_tensor_info* info, rondo_error* error);
rondo_training_plan rondo_trainer_memory(const rondo_trainer* trainer);
rondo_loss rondo_trainer_loss(const rondo_trainer* trainer);  // The first output's.
int rondo_trainer_class_count(const rondo_trainer* trainer);  // 0 unless that is a cross-entropy.

// ---- Training -----------------------------------------------------------------------------------

// Points one buffer per input and per target at sample number `index`, in memory that stays valid
// until the next call, and with variable lengths sets the length. A failure is passed on.
typedef rondo_status (*rondo_read_fn)(void* context, size_t index, rondo_const_buffer* inputs,
                                      rondo_const_buffer* targets, int* length);
// Returns the loss of one output of the batch's sample number `sample`, and adds its gradient by
// `values` to `gradient`. Workers call it at the same time.
typedef float (*rondo_loss_fn)(void* context, size_t sample, int output, const float* values,
                               float* gradient, size_t size);

typedef struct rondo_data {
  size_t struct_size;
  size_t samples;
  // Either buffers, one per input and per target, that hold all the samples back to back...
  const rondo_const_buffer* inputs;
  size_t input_count;
  const rondo_const_buffer* targets;
  size_t target_count;
  const int32_t* lengths;  // One per sample, with variable lengths.
  // ...or a reader.
  rondo_read_fn read;
  rondo_loss_fn custom_loss;  // For the outputs marked RONDO_LOSS_CUSTOM, in step and accumulate.
  void* context;              // For both functions.

  // Takes the samples in a seeded order, and of those at most `count` (all), from `first` on.
  bool shuffled;
  uint64_t seed;
  size_t first;
  size_t count;

  const float* weights;  // NULL, or one for each of `samples`, which multiplies its loss.
} rondo_data;

typedef struct rondo_metrics {
  float loss;      // The mean over the samples.
  float accuracy;  // From 0 to 1 if the first loss is a cross-entropy, and otherwise NaN.
  size_t samples;
} rondo_metrics;

typedef struct rondo_progress {
  int epoch;                 // The epochs finished.
  int best_epoch;            // The one that validated best. 0 is the starting weights.
  int64_t step;              // The updates that the trainer has made.
  int64_t skipped;           // The batches dropped for a loss or gradient that is not finite.
  size_t position;           // The samples taken from the next epoch.
  float learning_rate;       // Of the latest update.
  rondo_metrics training;    // Over the epoch so far, or the one just finished; before updates.
  rondo_metrics validation;  // The latest, or of 0 samples.
} rondo_progress;

// May evaluate or save a checkpoint. Returns false to interrupt the fit.
typedef bool (*rondo_progress_fn)(void* context, const rondo_progress* progress);

typedef struct rondo_fit_options {
  size_t struct_size;
  int epochs;       // (10, or the model's if the trainer's defaults are from it)
  bool keep_order;  // Does not shuffle. A stream is never shuffled.
  uint64_t seed;
  const rondo_data* validation;  // Evaluated at the start and after each epoch.
  int patience;                  // Stops after this many epochs without a better validation loss.
  rondo_progress_fn on_step;     // After each batch but an epoch's last.
  rondo_progress_fn on_epoch;
  void* context;
  // Any number that changes with the data, such as its checksum. A fit does not continue one that
  // had another.
  uint64_t data_id;
} rondo_fit_options;

typedef int rondo_fit_end;
enum { RONDO_FIT_FINISHED = 0, RONDO_FIT_STOPPED_EARLY = 1, RONDO_FIT_INTERRUPTED = 2 };

typedef struct rondo_fit_report {
  rondo_fit_end end;
  rondo_progress progress;
} rondo_fit_report;

// Trains for some epochs. After an interruption, or a restored checkpoint from within a fit, the
// same call goes on from there and ends on the same weights as an unbroken one. The report may be
// NULL.
rondo_status rondo_trainer_fit(rondo_trainer* trainer, const rondo_data* data,
                               const rondo_fit_options* options, rondo_fit_report* report,
                               rondo_error* error);
rondo_progress rondo_trainer_progress(const rondo_trainer* trainer);

// A step is accumulate, which adds the gradients of any number of samples to those held, then
// update, which moves the weights along their mean. The metrics are from before, and may be NULL.
rondo_status rondo_trainer_step(rondo_trainer* trainer, const rondo_data* batch,
                                rondo_metrics* metrics, rondo_error* error);
rondo_status rondo_trainer_accumulate(rondo_trainer* trainer, const rondo_data* batch,
                                      rondo_metrics* metrics, rondo_error* error);
rondo_status rondo_trainer_update(rondo_trainer* trainer, rondo_error* error);

// `confusion` is NULL, or has classes * classes cells and gets the count of each true class (row)
// and predicted class (column).
rondo_status rondo_trainer_evaluate(rondo_trainer* trainer, const rondo_data* data,
                                    uint32_t* confusion, size_t cells, rondo_metrics* metrics,
                                    rondo_error* error);

// Starts every stream afresh.
void rondo_trainer_reset_state(rondo_trainer* trainer);

rondo_status rondo_trainer_read_parameter(const rondo_trainer* trainer, const char* name,
                                          float* values, size_t size, rondo_error* error);
rondo_status rondo_trainer_write_parameter(rondo_trainer* trainer, const char* name,
                                           const float* values, size_t size, rondo_error* error);
// The mean of the gradients held, before clipping.
rondo_status rondo_trainer_read_gradient(const rondo_trainer* trainer, const char* name,
                                         float* values, size_t size, rondo_error* error);
// A new model with the present weights.
rondo_status rondo_trainer_to_model(const rondo_trainer* trainer, rondo_model** model,
                                    rondo_error* error);

// A checkpoint holds all that training has changed. It is checksummed, and tied to the model and
// the settings. A failure to restore one leaves the trainer as it was.
size_t rondo_trainer_checkpoint_bytes(const rondo_trainer* trainer);
rondo_status rondo_trainer_save_checkpoint(const rondo_trainer* trainer, void* bytes, size_t size,
                                           rondo_error* error);
rondo_status rondo_trainer_write_checkpoint(const rondo_trainer* trainer, rondo_write_fn write,
                                            void* context, rondo_error* error);
rondo_status rondo_trainer_restore_checkpoint(rondo_trainer* trainer, const void* bytes,
                                              size_t size, rondo_error* error);

// ---- Compact updates, for a fleet (docs/fleets.md) ----------------------------------------------

// The weights that train, back to back in the order of the trainer's parameters.
size_t rondo_trainer_weight_count(const rondo_trainer* trainer);
rondo_status rondo_trainer_read_weights(const rondo_trainer* trainer, float* weights, size_t count,
                                        rondo_error* error);

typedef struct rondo_update_options {
  size_t struct_size;
  rondo_dtype type;  // (RONDO_FLOAT32), or RONDO_INT8 at a quarter of the size.
  float clip_norm;   // A change of a larger Euclidean norm is scaled down to it.
} rondo_update_options;

// Writes the change from `base`, which was read earlier, to the present weights, in pieces of up to
// 256 bytes. Here and below, `norm` is NULL or gets the change's norm before clipping.
size_t rondo_trainer_update_bytes(const rondo_trainer* trainer, rondo_dtype type);
rondo_status rondo_trainer_write_update(const rondo_trainer* trainer, const float* base,
                                        size_t count, const rondo_update_options* options,
                                        rondo_write_fn write, void* context, float* norm,
                                        rondo_error* error);
// Adds the change to the weights, which must be its base. One for another model or other weights,
// or one that is damaged or not finite, is refused and changes nothing. A `clip_norm` of 0 is none.
rondo_status rondo_trainer_apply_update(rondo_trainer* trainer, const void* bytes, size_t size,
                                        float clip_norm, float* norm, rondo_error* error);

// ---- Personalising (docs/adapt.md) --------------------------------------------------------------

typedef struct rondo_adapt_options {
  size_t struct_size;
  uint64_t seed;
  const rondo_data* keep;  // Examples that the product ships with, of what must not be forgotten.
  int new_classes;         // Gives a classifier so many more, after its own.
  // NULL, or what a sample is, what may change and in what memory, such as its rank and its arena.
  // The settings of the optimizer, the batch and the regularisers are not read.
  const rondo_trainer_options* trainer;
  rondo_write_fn write_adapter;  // With a rank, this may take the adapter alone.
  void* context;
} rondo_adapt_options;

// With all but the first, the weights are the shipped ones.
typedef int rondo_adapt_outcome;
enum {
  RONDO_ADAPT_ADAPTED = 0,
  RONDO_ADAPT_NOTHING_TO_GAIN = 1,  // The shipped model gets the examples right.
  RONDO_ADAPT_TOO_FEW_EXAMPLES = 2,
  RONDO_ADAPT_NO_EVIDENCE = 3,      // Adapting did not help on examples that were held out.
  RONDO_ADAPT_LOST_IN_ROUNDING = 4  // It did, but not once the weights had the file's types again.
};

typedef struct rondo_adapt_report {
  rondo_adapt_outcome outcome;
  float share;  // Of the way from the shipped weights to the fitted ones, from 0 to 1.
  // On the examples: of the shipped model, and of the adapted one when it had not seen them.
  float loss_before;
  float loss_after;
  float accuracy_before;  // From 0 to 1, or NaN unless it is a classifier.
  float accuracy_after;
  size_t examples;
  size_t doubted;  // Those that look mislabelled, and were left out.
  int classes;
  int classes_shown;
  int folds;
  int64_t steps;
  size_t arena_bytes;
} rondo_adapt_report;

// Fits the model to its owner's examples, with nothing to tune, and goes only as far from the
// shipped weights as they support. It allocates to prepare and to make the new model, and not in
// between. The report may be NULL.
rondo_status rondo_adapt(const rondo_model* model, const rondo_data* examples,
                         const rondo_adapt_options* options, rondo_model** adapted,
                         rondo_adapt_report* report, rondo_error* error);

// What has trained, alone: with a rank, a small file. Applying it makes a new model, and refuses
// any but the one that it was trained from.
rondo_status rondo_trainer_write_adapter(const rondo_trainer* trainer, rondo_write_fn write,
                                         void* context, rondo_error* error);
rondo_status rondo_model_apply_adapter(const rondo_model* shipped, const void* bytes, size_t size,
                                       rondo_model** model, rondo_error* error);

// ---- With an operating system: link rondo::host -------------------------------------------------

// Reads a Circle, TFLite or ONNX file, which is recognised by its content.
rondo_status rondo_model_load_file(const char* path, const rondo_load_options* options,
                                   rondo_model** model, rondo_error* error);
// Writes the format that the extension names. Here and below, a failure leaves the old file whole.
rondo_status rondo_model_save_file(const rondo_model* model, const char* path, rondo_error* error);
rondo_status rondo_trainer_save_checkpoint_file(const rondo_trainer* trainer, const char* path,
                                                rondo_error* error);
rondo_status rondo_trainer_restore_checkpoint_file(rondo_trainer* trainer, const char* path,
                                                   rondo_error* error);

// How GRU, LSTM and RNN ops are written: by default as operators where the format has them.
typedef int rondo_recurrent_form;
enum {
  RONDO_RECURRENT_AUTO = 0,
  RONDO_RECURRENT_LOOP = 1,
  RONDO_RECURRENT_UNROLLED = 2,
  RONDO_RECURRENT_CONV = 3
};

typedef struct rondo_convert_options {
  size_t struct_size;
  const rondo_load_options* load;  // For the source, and for reading the copy back.
  rondo_recurrent_form lower_gru;
  rondo_dtype quantize;  // RONDO_FLOAT16 or RONDO_INT8 narrows the layers' weights.
  // With RONDO_INT8, typical calls back to back, a buffer per input, make the arithmetic integer.
  const rondo_const_buffer* calibration;
  size_t calibration_count;
} rondo_convert_options;

// Of the outputs, and NaN where it was not measured.
typedef struct rondo_convert_report {
  size_t bytes;
  double difference;     // The largest that saving caused.
  double largest_error;  // What quantising caused.
  double mean_error;
} rondo_convert_report;

// As `rondo convert`: saves only a copy that computes what the source does. The report may be NULL.
rondo_status rondo_convert_file(const char* source, const char* output,
                                const rondo_convert_options* options, rondo_convert_report* report,
                                rondo_error* error);
rondo_status rondo_convert_model(const rondo_model* model, const char* output,
                                 const rondo_convert_options* options, rondo_convert_report* report,
                                 rondo_error* error);

typedef struct rondo_gradcheck_options {
  size_t struct_size;
  int samples;  // Elements of each parameter to check singly; by default 8.
  uint64_t seed;
  const char* trainable;  // These two are as in rondo_trainer_options.
  const char* state;
} rondo_gradcheck_options;

// It counts parameters, and has the largest of their errors.
typedef struct rondo_gradcheck_report {
  int checked;
  int failed;
  int unreached;            // Their gradients were 0 at all the inputs tried, which proves nothing.
  double float64_error;     // Against finite differences.
  double float32_error;     // Of the kernels that train, against float64.
  char first_failure[256];  // Its name, or empty.
} rondo_gradcheck_report;

// As `rondo gradcheck`. A wrong gradient is a finding of the report, and no error.
rondo_status rondo_gradcheck(const rondo_model* model, const rondo_gradcheck_options* options,
                             rondo_gradcheck_report* report, rondo_error* error);

typedef struct rondo_training_run_options {
  size_t struct_size;
  const char* output;      // The model's new file, which may be its old one. The rest are optional.
  const char* checkpoint;  // Saved after each epoch, and on an interruption.
  int checkpoint_every;    // It is saved after every so many steps as well.
  bool resume;             // Goes on from the checkpoint, if there is one yet.
  bool allow_worse;        // Saves the model even if its loss on the training data has risen.
  const char* log;         // Gets a line of JSON per epoch.
  double validation_split;    // The share of the data to validate on, drawn by the fit's seed.
  const char* const* inputs;  // The files that the data comes from. Nothing is written to them.
  size_t input_count;
  const rondo_load_options* load;  // How the model was loaded. The new file is read back so.
} rondo_training_run_options;

typedef struct rondo_training_run_report {
  rondo_fit_report fit;
  float loss;             // On the training data, of the saved file...
  float original_loss;    // ...and of the model that came in.
  char checkpoint[4096];  // After RONDO_FIT_INTERRUPTED, the path of the only file that was saved.
} rondo_training_run_report;

// A whole run with the guards of `rondo train`: it claims the files, resumes, fits, checks the file
// that would be saved, and saves it. One that is worse than the model that came in is an error.
rondo_status rondo_trainer_fit_and_save(rondo_trainer* trainer, const rondo_data* data,
                                        const rondo_fit_options* fit,
                                        const rondo_training_run_options* options,
                                        rondo_training_run_report* report, rondo_error* error);

// A pool of threads. The thread that calls the trainer is one of the `count`.
rondo_status rondo_workers_create_pool(int count, rondo_workers** workers, rondo_error* error);

#ifdef __cplusplus
}  // extern "C"
#endif

#pragma GCC visibility pop

#endif  // RONDO_RONDO_H_
