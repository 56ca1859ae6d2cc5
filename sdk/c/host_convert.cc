#include <limits>

#include "rondo/convert.h"
#include "sdk/c/boundary.h"

namespace rondo::c {
namespace {

static_assert(RONDO_RECURRENT_CONV == static_cast<int>(RecurrentForm::kConv));

Result<ConvertOptions> ReadConvertOptions(const rondo_convert_options* options) {
  RONDO_ASSIGN(const auto given, ReadGrowing("rondo_convert_options", options));
  ConvertOptions result;
  RONDO_ASSIGN(result.load, ReadLoadOptions(given.load));
  RONDO_TRY(ReadEnum("recurrent form", given.lower_gru, RecurrentForm::kConv, result.lower_gru));
  if (given.quantize == RONDO_FLOAT32 && given.calibration_count == 0) return result;
  QuantizeOptions& quantize = result.quantize.emplace();
  RONDO_TRY(ReadEnum("element type", given.quantize, DType::kBool, quantize.type));
  RONDO_TRY(CheckArray("calibration", given.calibration, given.calibration_count));
  for (const rondo_const_buffer& buffer : std::span(given.calibration, given.calibration_count))
    RONDO_TRY(ReadBuffer(buffer, quantize.calibration_buffers.emplace_back()));
  return result;
}

Status TellConverted(const Result<ConvertReport>& result, rondo_convert_report* report) {
  if (!result.ok() || report == nullptr) return result.status();
  constexpr double kNone = std::numeric_limits<double>::quiet_NaN();
  *report = {.bytes = result->bytes,
             .difference = result->shapes_checked > 0 ? result->difference : kNone,
             .largest_error = result->quantized ? result->quantized->largest_error : 0,
             .mean_error = result->quantized ? result->quantized->mean_error : 0};
  return {};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

rondo_status rondo_convert_file(const char* source, const char* output,
                                const rondo_convert_options* options, rondo_convert_report* report,
                                rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(source);
    RONDO_REQUIRE(output);
    RONDO_ASSIGN(const ConvertOptions settings, ReadConvertOptions(options));
    return TellConverted(ConvertFile(source, output, settings), report);
  });
}

rondo_status rondo_convert_model(const rondo_model* model, const char* output,
                                 const rondo_convert_options* options, rondo_convert_report* report,
                                 rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(model);
    RONDO_REQUIRE(output);
    RONDO_ASSIGN(const ConvertOptions settings, ReadConvertOptions(options));
    return TellConverted(ConvertModel(model->model, output, settings), report);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rondo::c
