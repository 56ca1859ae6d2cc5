// Adapts a smartwatch's exercise classifier for a new wearer, in a static arena.

#include <rondo/rondo.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSteps = 40, kChannels = 6, kMaxWindows = 256 };

typedef struct {
  float x[kMaxWindows][kSteps][kChannels];
  int32_t y[kMaxWindows];
  rondo_const_buffer input;
  rondo_const_buffer target;
} Windows;

static Windows adapt_windows;
static Windows held_out_windows;
static _Alignas(64) unsigned char arena[192 * 1024];
static rondo_error error;

static void Fail(const char* message) {
  fprintf(stderr, "personalise_c: %s\n", message);
  exit(1);
}

static void Check(rondo_status status) {
  if (status != RONDO_OK) Fail(error.message);
}

// Valid until the next call.
static const char* PathOf(const char* folder, const char* name) {
  static char path[4096];
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) Fail("path too long");
  return path;
}

// Stands in for the watch's own storage. The elements of these .npy files follow a line of text.
static rondo_const_buffer ReadValues(const char* path, rondo_dtype type, void* values,
                                     size_t bytes) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) Fail("cannot read the data");
  for (int c = 0; c != '\n' && c != EOF;) c = fgetc(file);
  const size_t count = fread(values, 4, bytes / 4, file);
  fclose(file);
  return (rondo_const_buffer){type, values, count};
}

static rondo_data ReadWindows(const char* folder, const char* x, const char* y, Windows* w) {
  w->input = ReadValues(PathOf(folder, x), RONDO_FLOAT32, w->x, sizeof w->x);
  w->target = ReadValues(PathOf(folder, y), RONDO_INT32, w->y, sizeof w->y);
  return (rondo_data){.struct_size = sizeof(rondo_data),
                      .samples = w->target.size,
                      .inputs = &w->input,
                      .input_count = 1,
                      .targets = &w->target,
                      .target_count = 1};
}

static void PrintAccuracy(const char* when, const rondo_model* model, const rondo_data* data) {
  const rondo_trainer_options options = {.struct_size = sizeof options,
                                         .trainable = "none",
                                         .arena = arena,
                                         .arena_bytes = sizeof arena};
  rondo_trainer* evaluator;
  Check(rondo_trainer_prepare(model, &options, &evaluator, &error));
  rondo_metrics metrics;
  Check(rondo_trainer_evaluate(evaluator, data, NULL, 0, &metrics, &error));
  printf("accuracy %-6s %5.1f%%\n", when, 100 * metrics.accuracy);
  rondo_trainer_free(evaluator);
}

int main(int argc, char** argv) {
  if (argc != 3) Fail("usage: personalise_c DATA_FOLDER OUTPUT.circle");
  const rondo_data adapt = ReadWindows(argv[1], "adapt_x.npy", "adapt_y.npy", &adapt_windows);
  const rondo_data held_out =
      ReadWindows(argv[1], "held_out_x.npy", "held_out_y.npy", &held_out_windows);

  rondo_model* model;
  Check(rondo_model_load_file(PathOf(argv[1], "model.tflite"), NULL, &model, &error));

  PrintAccuracy("before", model, &held_out);

  // There is nothing to tune. It takes the fastest plan that fits the arena.
  const rondo_trainer_options memory = {
      .struct_size = sizeof memory, .arena = arena, .arena_bytes = sizeof arena};
  const rondo_adapt_options options = {.struct_size = sizeof options, .trainer = &memory};
  rondo_model* personal;
  rondo_adapt_report report;
  Check(rondo_adapt(model, &adapt, &options, &personal, &report, &error));
  printf("  went %.0f%% of the way, and expects %.1f%%\n", 100 * report.share,
         100 * report.accuracy_after);
  PrintAccuracy("after", personal, &held_out);

  Check(rondo_model_save_file(personal, argv[2], &error));
  printf("Saved %s\n", argv[2]);
  rondo_model_free(personal);
  rondo_model_free(model);
  return 0;
}
