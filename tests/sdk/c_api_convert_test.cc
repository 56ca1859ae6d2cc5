// The C API's conversions give what the C++ ones give.

#include "ops/linear/narrow_weights.h"
#include "rondo/convert.h"
#include "rondo/host.h"
#include "rondo/rondo.h"
#include "tests/sdk/scratch_folder.h"

namespace rondo::testing {
namespace {

using CApiConvert = ScratchFolder;

TEST_F(CApiConvert, WritesTheSameFileAndPassesOnEachOption) {
  ASSERT_OK(SaveModel(Classifier(kSteps), "model.circle"));
  const Floats x = RandomFloats(8 * kSteps * kFeatures);
  const rondo_const_buffer calibration = {RONDO_FLOAT32, x.data(), x.size()};
  rondo_convert_options options = {.struct_size = sizeof options, .quantize = RONDO_INT8};
  ConvertOptions same{.quantize = QuantizeOptions()};
  if (kHasNarrowKernels) {
    options.calibration = &calibration;
    options.calibration_count = 1;
    same.quantize->calibration_buffers = {x};
  }
  const ConvertReport expected = Must(ConvertFile("model.circle", "expected.circle", same));
  rondo_convert_report report;
  rondo_error error = {};
  ASSERT_EQ(rondo_convert_file("model.circle", "c.circle", &options, &report, &error), RONDO_OK)
      << error.message;
  EXPECT_EQ(Read("c.circle"), Read("expected.circle"));
  EXPECT_EQ(report.bytes, expected.bytes);
  EXPECT_EQ(report.largest_error, expected.quantized->largest_error);

  rondo_model* model = nullptr;
  rondo_load_options load = {.struct_size = sizeof load, .signature = "absent.batch=0"};
  EXPECT_EQ(rondo_model_load_file("model.circle", &load, &model, &error), RONDO_INVALID_ARGUMENT);
  load.struct_size = offsetof(rondo_load_options, signature);  // As in the first release.
  ASSERT_EQ(rondo_model_load_file("model.circle", &load, &model, &error), RONDO_OK);
  options = {.struct_size = sizeof options, .lower_gru = RONDO_RECURRENT_UNROLLED};
  EXPECT_EQ(rondo_convert_model(model, "c.tflite", &options, nullptr, &error), RONDO_OK);
  ASSERT_OK(ConvertFile("model.circle", "expected.tflite", {.lower_gru = RecurrentForm::kUnrolled})
                .status());
  EXPECT_EQ(Read("c.tflite"), Read("expected.tflite"));
  options.calibration = &calibration;
  options.calibration_count = 1;
  EXPECT_EQ(rondo_convert_model(model, "c.tflite", &options, nullptr, &error),
            RONDO_INVALID_ARGUMENT);
  rondo_model_free(model);
}

}  // namespace
}  // namespace rondo::testing
