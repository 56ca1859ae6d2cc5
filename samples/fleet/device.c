// A device without Python, for one round. It gets the fleet's update on standard input and the
// round's settings as arguments, trains on its own windows, and writes a line of metrics and its
// own update to standard output. A product would have its radio there.

#include <rondo/rondo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kSteps = 40, kChannels = 6, kMaxWindows = 256, kMaxWeights = 4096 };

static float windows[kMaxWindows][kSteps][kChannels];
static int32_t labels[kMaxWindows];
static float base[kMaxWeights];
static unsigned char received[sizeof base + 64];
static _Alignas(64) unsigned char arena[128 * 1024];
static rondo_error error;

static void Fail(const char* message) {
  fprintf(stderr, "fleet_device: %s\n", message);
  exit(1);
}

static void Check(rondo_status status) {
  if (status != RONDO_OK) Fail(error.message);
}

// Stands in for the watch's own storage. The elements of these .npy files follow a line of text.
static rondo_const_buffer ReadValues(const char* path, rondo_dtype type, void* values,
                                     size_t bytes) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) Fail("cannot read the data");
  for (int c = 0; c != '\n' && c != EOF;) c = fgetc(file);
  const size_t count = fread(values, 4, bytes / 4, file);
  if (fgetc(file) != EOF) Fail("there are too many windows");
  fclose(file);
  return (rondo_const_buffer){type, values, count};
}

// The value of the argument NAME=VALUE, or "" for the default.
static const char* Setting(char** arguments, const char* name) {
  const size_t length = strlen(name);
  for (; *arguments != NULL; ++arguments) {
    if (strncmp(*arguments, name, length) == 0 && (*arguments)[length] == '=')
      return *arguments + length + 1;
  }
  return "";
}

static rondo_optimizer OptimizerNamed(const char* name) {
  static const char* const kNames[] = {"", "sgd", "adam", "adamw", "rmsprop"};
  for (int i = 0; i <= RONDO_OPTIMIZER_RMSPROP; ++i) {
    if (strcmp(name, kNames[i]) == 0) return i;
  }
  Fail("the optimizer is unknown");
  return 0;
}

static rondo_status Send(void* file, const void* bytes, size_t size) {
  return fwrite(bytes, 1, size, file) == size ? RONDO_OK : RONDO_IO_ERROR;
}

int main(int argc, char** argv) {
  if (argc < 4) Fail("usage: fleet_device MODEL X.npy Y.npy [NAME=VALUE...] <update >reply");
  char** const settings = argv + 4;
  const rondo_const_buffer x = ReadValues(argv[2], RONDO_FLOAT32, windows, sizeof windows);
  const rondo_const_buffer y = ReadValues(argv[3], RONDO_INT32, labels, sizeof labels);
  const rondo_data data = {.struct_size = sizeof data,
                           .samples = y.size,
                           .inputs = &x,
                           .input_count = 1,
                           .targets = &y,
                           .target_count = 1};

  rondo_model* model;
  Check(rondo_model_load_file(argv[1], NULL, &model, &error));
  const char* const trainable = Setting(settings, "trainable");
  const rondo_trainer_options options = {
      .struct_size = sizeof options,
      .trainable = *trainable != '\0' ? trainable : NULL,
      .freeze = Setting(settings, "freeze"),
      .add_biases = atoi(Setting(settings, "add_biases")) != 0,
      .rank = atoi(Setting(settings, "rank")),
      .seed = strtoull(Setting(settings, "seed"), NULL, 10),
      .optimizer = OptimizerNamed(Setting(settings, "optimizer")),
      .learning_rate = strtof(Setting(settings, "learning_rate"), NULL),
      .momentum = strtof(Setting(settings, "momentum"), NULL),
      .batch_size = atoi(Setting(settings, "batch_size")),
      .arena = arena,
      .arena_bytes = sizeof arena};
  rondo_trainer* trainer;
  Check(rondo_trainer_prepare(model, &options, &trainer, &error));
  rondo_model_free(model);
  const size_t weights = rondo_trainer_weight_count(trainer);
  if (weights > kMaxWeights) Fail("the model has too many weights");

  // The fleet's update is a change of the shipped weights, and this device's is a change of that.
  const size_t size = fread(received, 1, sizeof received, stdin);
  Check(rondo_trainer_apply_update(trainer, received, size, 0, NULL, &error));
  Check(rondo_trainer_read_weights(trainer, base, weights, &error));
  rondo_metrics metrics;
  Check(rondo_trainer_evaluate(trainer, &data, NULL, 0, &metrics, &error));
  printf("%zu %.9g %.9g\n", metrics.samples, metrics.loss, metrics.accuracy);

  const rondo_fit_options fit = {.struct_size = sizeof fit,
                                 .epochs = atoi(Setting(settings, "epochs")),
                                 .seed = strtoull(Setting(settings, "round"), NULL, 10)};
  if (fit.epochs > 0) {
    Check(rondo_trainer_fit(trainer, &data, &fit, NULL, &error));
    const rondo_update_options update = {
        .struct_size = sizeof update,
        .type = strcmp(Setting(settings, "dtype"), "int8") == 0 ? RONDO_INT8 : RONDO_FLOAT32,
        .clip_norm = strtof(Setting(settings, "clip_norm"), NULL)};
    Check(rondo_trainer_write_update(trainer, base, weights, &update, Send, stdout, NULL, &error));
  }
  rondo_trainer_free(trainer);
  return fflush(stdout) == 0 ? 0 : 1;
}
