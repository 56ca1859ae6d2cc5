// A model and data for the C API's tests.

#ifndef RONDO_TESTS_SDK_C_API_H_
#define RONDO_TESTS_SDK_C_API_H_

#include "rondo/rondo.h"
#include "sdk/c/boundary.h"
#include "tests/sdk/models.h"

namespace rondo::testing::c_api {

inline constexpr int kSteps = 5;
inline constexpr int kSampleSize = kSteps * kFeatures;
inline constexpr std::size_t kSamples = 12;

#define ASSERT_C_OK(call) ASSERT_EQ(call, RONDO_OK) << error.message
#define EXPECT_REFUSED(call, text)                 \
  EXPECT_EQ(call, RONDO_INVALID_ARGUMENT);         \
  EXPECT_EQ(error.status, RONDO_INVALID_ARGUMENT); \
  EXPECT_THAT(error.message, ::testing::HasSubstr(text))

inline rondo_status Append(void* file, const void* bytes, size_t size) {
  static_cast<std::string*>(file)->append(static_cast<const char*>(bytes), size);
  return RONDO_OK;
}

class CApi : public ::testing::Test {
 protected:
  ~CApi() override {
    rondo_runner_free(runner);
    rondo_trainer_free(trainer);
    rondo_model_free(loaded);
  }

  void Prepare(rondo_trainer_options options = {}) {
    options.struct_size = sizeof options;
    rondo_trainer_free(trainer);
    ASSERT_C_OK(rondo_trainer_prepare(&model, &options, &trainer, &error));
  }

  Floats Read(decltype(rondo_trainer_read_parameter)* read = rondo_trainer_read_parameter) {
    Floats all;
    for (size_t i = 0; i < rondo_trainer_count(trainer, RONDO_ROLE_PARAMETER); ++i) {
      rondo_tensor_info info;
      EXPECT_EQ(rondo_trainer_tensor(trainer, RONDO_ROLE_PARAMETER, i, &info, &error), RONDO_OK);
      all.resize(all.size() + info.size);
      EXPECT_EQ(read(trainer, info.name, &all[all.size() - info.size], info.size, &error),
                RONDO_OK);
    }
    return all;
  }

  rondo_model model = {Classifier(kSteps)};
  Floats x = RandomFloats(kSamples * kSampleSize);
  std::vector<std::int32_t> labels = RandomLabels(kSamples);
  Floats y = Floats(kSamples * kClasses);
  rondo_const_buffer input = {RONDO_FLOAT32, x.data(), x.size()};
  rondo_const_buffer target = {RONDO_INT32, labels.data(), labels.size()};
  rondo_buffer output = {RONDO_FLOAT32, y.data(), y.size()};
  rondo_data data = {sizeof data, kSamples, &input, 1, &target, 1};
  DataSet data_set{kSamples, x, labels};

  rondo_error error = {};
  rondo_model* loaded = nullptr;
  rondo_runner* runner = nullptr;
  rondo_trainer* trainer = nullptr;
};

}  // namespace rondo::testing::c_api

#endif  // RONDO_TESTS_SDK_C_API_H_
