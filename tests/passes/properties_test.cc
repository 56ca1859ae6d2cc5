// What must hold of any model, tried on random ones.

#include <algorithm>

#include "passes/canonical/file_tensors.h"
#include "rondo/trainer.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"
#include "tests/passes/random_runs.h"
#include "tests/passes/spellings.h"

namespace rondo::testing {
namespace {

int CountRecurrent(const Model& model) {
  const Graph& graph = ModelAccess::GraphOf(model);
  return CountOps(graph, OpCode::kGru) + CountOps(graph, OpCode::kLstm) +
         CountOps(graph, OpCode::kRnn);
}

std::vector<ConstBuffer> BuffersOf(const std::vector<Tensor>& tensors) {
  std::vector<ConstBuffer> buffers;
  for (const Tensor& tensor : tensors)
    buffers.emplace_back(tensor.type, tensor.data.data(), tensor.shape.size());
  return buffers;
}

TEST(AnyModel, GivesTheSameFusedAndUnfused) {
  ForEachModel(0.4, [](const RandomModel& drawn, int seed) {
    const Model fused = Loaded(drawn, true);
    const Model unfused = Loaded(drawn, false);
    EXPECT_EQ(CountRecurrent(unfused), drawn.recurrent_layers - drawn.spelled_layers);
    EXPECT_GE(CountRecurrent(fused), drawn.all_are_read ? drawn.recurrent_layers : 0);
    if (drawn.all_are_read && drawn.odd_layers > 0) {
      EXPECT_GT(CountOps(ModelAccess::GraphOf(fused), OpCode::kScan), 0);
    }
    if (drawn.norms_fuse) {
      EXPECT_EQ(CountOps(ModelAccess::GraphOf(fused), OpCode::kRsqrt), 0);
    }
    const Window window = WholeCall(drawn, seed);
    ExpectClose(OutputsOf(fused, drawn, window), OutputsOf(unfused, drawn, window), "fused");
    return drawn.spelled_layers > 0;
  });
}

TEST(DynamicBatch, FusesThoughOneSampleWouldBroadcastOverSeveralStates) {
  TestGraph g;
  const TensorId x = g.Input({3, 1, 5}, DType::kFloat32, 0b010);
  const TensorId state = g.Input({1, 4}, DType::kFloat32, 0b01);
  const Graph graph = g.Finish(SpellLayer({.sequence = true}, g, x, state, kNone));
  EXPECT_EQ(CountRecurrent(ValueOf(ModelFromLoaded(graph, {}), "loading")), 1);
}

TEST(AnyModel, GivesTheSameBatchedAndSingly) {
  ForEachModel(1, [](const RandomModel& drawn, int seed) {
    std::vector<Window> calls(5, WholeCall(drawn, seed));
    for (int i = 0; i < std::ssize(calls); ++i) calls[i].first_sample = i * calls[i].samples;
    const Model model = Loaded(drawn, seed % 3 != 0);
    ExpectClose(ValueOf(RunWindows(model, drawn, calls, 3), "a batch"),
                ValueOf(RunWindows(model, drawn, calls), "single calls"), "batched");
    return true;
  });
}

std::string ParameterList(const Model& model) {
  std::string text;
  for (const TensorInfo& parameter : model.parameters())
    text += parameter.name + parameter.shape.ToString() + " ";
  return text;
}

void ExpectSameAfterSaving(FileFormat format) {
  ForEachModel(
      1,
      [&](const RandomModel& drawn, int seed) {
        const bool fuse = seed % 3 != 0;
        const Model model = Loaded(drawn, fuse);
        const Bytes file = Bytes::Own(ValueOf(EncodeModel(model, format), "saving"));
        const Model copy = ValueOf(DecodeModel(file, "", {}), "reading back");
        const Window window = WholeCall(drawn, seed);
        ExpectClose(OutputsOf(copy, drawn, window), OutputsOf(model, drawn, window), "saved");
        if (fuse && format == FileFormat::kCircle) {
          EXPECT_EQ(ParameterList(copy), ParameterList(model));
        }
        // No ONNX file has the loops of the others, so those are written as they come.
        if (drawn.all_are_read && drawn.spelled_layers == drawn.recurrent_layers &&
            (fuse || format != FileFormat::kOnnx)) {
          EXPECT_GE(CountRecurrent(copy), drawn.recurrent_layers)
              << Listing(ModelAccess::GraphOf(copy));
        }
        return true;
      },
      format == FileFormat::kCircle ? std::nullopt : std::optional(format));
}

TEST(AnyModel, GivesTheSameSavedAsCircle) { ExpectSameAfterSaving(FileFormat::kCircle); }
TEST(AnyModel, GivesTheSameSavedAsTflite) { ExpectSameAfterSaving(FileFormat::kTflite); }
TEST(AnyModel, GivesTheSameSavedAsOnnx) { ExpectSameAfterSaving(FileFormat::kOnnx); }

std::vector<Window> CallsOf(const Window& whole, int steps) {
  std::vector<Window> calls(whole.steps / steps, {whole.samples, steps});
  for (int i = 0; i < std::ssize(calls); ++i) calls[i].first_step = i * steps;
  return calls;
}

// A stream's outputs as the whole window has them: all steps of a sequence, and of any other output
// the last call's.
Arrays Joined(const RandomModel& drawn, Arrays streamed, const Window& whole, int steps) {
  const std::size_t calls = whole.steps / steps;
  for (std::size_t i = 0; i < streamed.size(); ++i) {
    const Numbers all = streamed[i];
    if (drawn.streamed_outputs[i] == kNone)
      streamed[i].assign(&all[all.size() - all.size() / calls], all.data() + all.size());
    if (drawn.streamed_outputs[i] != 1) continue;
    const std::size_t run = all.size() / calls / whole.samples;
    for (std::size_t call = 0; call < calls; ++call) {
      for (int sample = 0; sample < whole.samples; ++sample) {
        std::copy_n(&all[(call * whole.samples + sample) * run], run,
                    &streamed[i][(sample * calls + call) * run]);
      }
    }
  }
  return streamed;
}

TEST(AnyModel, StreamsAsTheWholeWindowOrIsRefused) {
  ForEachModel(0.1, [](const RandomModel& drawn, int seed) {
    const Window whole = WholeCall(drawn, seed);
    if (drawn.takes_state || whole.steps == 1) return false;
    const Model model = Loaded(drawn, true);
    const int steps = whole.steps > 2 && whole.steps % 2 == 0 ? 2 : 1;
    const Result<Arrays> streamed =
        RunWindows(model, drawn, CallsOf(whole, steps), 1, /*stream=*/true);
    if (drawn.causal && drawn.all_fuse) {
      EXPECT_OK(streamed);
    }
    if (!streamed.ok()) return false;
    ExpectClose(Joined(drawn, *streamed, whole, steps), OutputsOf(model, drawn, whole), "streamed");
    return true;
  });
}

TEST(AnyModel, StreamsWholeWindowsAsSingleSteps) {
  ForEachModel(0.1, [](const RandomModel& drawn, int /*seed*/) {
    if (!drawn.causal || !drawn.all_fuse || drawn.takes_state) return false;
    const Model model = Loaded(drawn, true);
    const Window whole = {drawn.batch, 2 * drawn.steps};
    const auto stream = [&](int steps) {
      return ValueOf(RunWindows(model, drawn, CallsOf(whole, steps), 1, true), "streaming");
    };
    ExpectClose(Joined(drawn, stream(drawn.steps), whole, drawn.steps),
                Joined(drawn, stream(1), whole, 1), "streamed");
    return true;
  });
}

TEST(AnyModel, StreamsThroughLayersThatLookBack) {
  const auto check = [](const RandomModel& drawn, int /*seed*/) {
    if (drawn.takes_state) return false;
    const Model model = Loaded(drawn, true);
    const auto stream = [&](const Window& whole, int steps) -> Result<Arrays> {
      RONDO_ASSIGN(Arrays calls, RunWindows(model, drawn, CallsOf(whole, steps), 1, true));
      return Joined(drawn, std::move(calls), whole, steps);
    };
    const Window once = {drawn.batch, drawn.steps};
    const Window twice = {drawn.batch, 2 * drawn.steps};
    const int steps = drawn.causal ? drawn.stride : 4;
    Result<Arrays> streamed = stream(once, steps);
    if (!streamed.ok() && !(drawn.causal && drawn.all_fuse)) return false;
    ExpectClose(ValueOf(std::move(streamed), "streaming"), OutputsOf(model, drawn, once), "steps");
    if (drawn.decodes) return true;  // Whole windows carry the decoder's state too.
    ExpectClose(ValueOf(stream(twice, drawn.steps), "streaming windows"),
                ValueOf(stream(twice, steps), "streaming"), "windows");
    return true;
  };
  ForEachModel(0.1, check, std::nullopt, /*looks_back=*/true);
}

TEST(AnyModel, PassesTheGradientCheck) {
  ForEachModel(0.7, [](const RandomModel& drawn, int seed) {
    const Graph graph = ModelAccess::GraphOf(Loaded(drawn, seed % 3 != 0));
    const auto is_narrow = [&](const Parameter& parameter) {
      return graph.tensors[parameter.tensor].type != DType::kFloat32;
    };
    if (std::any_of(graph.parameters.begin(), graph.parameters.end(), is_narrow)) return false;
    ExpectSoundGradients(graph, InputsFor(drawn, WholeCall(drawn, seed)),
                         {.pack_weights = seed % 2 == 0, .stretch = seed % 5 / 2});
    return true;
  });
}

// Takes one step of SGD on five samples, `at_once` at a time. Returns the gradients, and the loss
// before and after.
std::pair<Arrays, Arrays> TrainOneStep(const Model& model, const RandomModel& drawn, int at_once,
                                       const std::string& trainable = "all") {
  constexpr int kSamples = 5;
  const std::vector<Tensor> inputs = InputsFor(drawn, {kSamples, drawn.steps}, true);
  Trainer trainer =
      ValueOf(Trainer::Prepare(
                  model, {.loss = Loss::kMse,
                          .optimizer = Optimizer::kSgd,
                          .learning_rate = 0.1F,
                          .batch_size = at_once,
                          .trainable = trainable,
                          .clip_norm = 1,
                          .further_losses = std::vector(drawn.outputs.size() - 1, Loss::kMse)}),
              "preparing to train");
  std::vector<Tensor> targets;
  for (const TensorInfo& target : trainer.targets()) {
    const Tensor like = {.shape = {kSamples, static_cast<int>(target.shape.size())}};
    targets.push_back(DataFor(like, kNone, {kSamples}, 9));
  }
  const std::vector<ConstBuffer> x = BuffersOf(inputs);
  const std::vector<ConstBuffer> y = BuffersOf(targets);
  const DataSet data(kSamples, x, y);
  const float before = ValueOf(trainer.Evaluate(data), "evaluating").loss;
  for (int first = 0; first < kSamples; first += at_once)
    ValueOf(trainer.Accumulate(data.Slice(first, at_once)), "training");
  Arrays gradients;
  for (const TensorInfo& parameter : trainer.parameters())
    EXPECT_OK(trainer.ReadGradient(parameter.name, gradients.emplace_back(parameter.shape.size())));
  EXPECT_OK(trainer.Update());
  return {gradients, {{before, ValueOf(trainer.Evaluate(data), "evaluating").loss}}};
}

TEST(AnyModel, TrainsInBatchesAsSampleBySample) {
  ForEachModel(0.8, [](const RandomModel& drawn, int seed) {
    const RandomModel single = MakeRandomModel(seed, drawn.graph.file.format, /*batch=*/1);
    Model model = Loaded(drawn, seed % 3 != 0);
    if (model.parameters().empty()) return false;
    // [1,B,F] may as well be one sample with B bands. The signature must then say what to declare.
    const std::vector<std::string> doubts = model.signature()->doubts;
    if (!doubts.empty() && doubts[0].find("in0.batch=1") != std::string::npos &&
        drawn.inputs[0] == 0) {
      model =
          ValueOf(ModelFromLoaded(drawn.graph, {.fuse = seed % 3 != 0, .signature = "in0.batch=1"}),
                  "declaring");
    }
    const auto [gradients, losses] = TrainOneStep(model, drawn, 5);
    const auto expected = TrainOneStep(Loaded(single, seed % 3 != 0), single, 1);
    ExpectClose(losses, expected.second, "losses");
    ExpectSameGradients(gradients, expected.first);
    return true;
  });
}

TEST(AnyModel, TrainsTheSameFusedAndUnfused) {
  ForEachModel(0.5, [](const RandomModel& drawn, int seed) {
    const RandomModel single = MakeRandomModel(seed, drawn.graph.file.format, /*batch=*/1);
    const Model fused = Loaded(single, true);
    if (!single.keeps_parameters || fused.parameters().empty()) return false;
    const Model unfused = Loaded(single, false);
    ExpectClose(TrainOneStep(fused, single, 5).second, TrainOneStep(unfused, single, 5).second,
                "losses of " + ParameterList(fused) + "\nand of " + ParameterList(unfused));
    return true;
  });
}

// Any real constants, in a layer or not, and whatever fusion makes of them.
TEST(AnyModel, TrainsTheFilesTensorsAlikeFusedAndUnfused) {
  ForEachModel(0.4, [](const RandomModel& drawn, int seed) {
    const RandomModel single = MakeRandomModel(seed, drawn.graph.file.format, /*batch=*/1);
    if (!single.keeps_parameters) return false;
    const Model fused = Loaded(single, true);
    std::string names;
    Random random(seed);
    for (const Tensor& view : FileTensorsIn(ModelAccess::GraphOf(fused).tensors)) {
      if (view.shape.size() > 1 && random.Below(3) > 0) names += "," + view.name;
    }
    if (names.empty()) return false;
    SCOPED_TRACE(names);
    const auto [gradients, losses] = TrainOneStep(fused, single, 5, names.substr(1));
    const auto expected = TrainOneStep(Loaded(single, false), single, 5, names.substr(1));
    ExpectSameGradients(gradients, expected.first);
    ExpectClose(losses, expected.second, "losses");
    return true;
  });
}

}  // namespace
}  // namespace rondo::testing
