#include "sdk/training/trainable.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "passes/canonical/master_weights.h"
#include "passes/canonical/parameters.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

// Whether the text is the pattern, with any run of characters for each *.
bool Matches(std::string_view pattern, std::string_view text) {
  std::size_t p = 0;
  std::size_t star = std::string_view::npos;
  std::size_t resume = 0;
  for (std::size_t t = 0; t < text.size();) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = ++p;
      resume = t;
    } else if (p < pattern.size() && pattern[p] == text[t]) {
      ++p;
      ++t;
    } else if (star != std::string_view::npos) {
      p = star;
      t = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

std::string_view LayerOf(std::string_view name) {
  return {name.data(), std::min(name.rfind('/'), name.size())};
}

bool MatchesFileName(std::string_view pattern, std::string_view name) {
  if (pattern.starts_with(kFilePrefix)) pattern.remove_prefix(kFilePrefix.size());
  return !name.empty() && Matches(pattern, name);
}

Status MatchesNothing(const std::vector<Parameter>& parameters, std::string_view pattern) {
  std::string layers;
  std::string_view previous;
  for (const Parameter& parameter : parameters) {
    const std::string_view layer = LayerOf(parameter.name);
    if (layer != previous) layers.append(layers.empty() ? "" : ", ").append(layer);
    previous = layer;
  }
  return InvalidArgument(
      "no parameter matches '%s'; the model's layers are %s, and no float constant of its file has "
      "such a name",
      std::string(pattern).c_str(), layers.empty() ? "none" : layers.c_str());
}

Result<Model> WithBiases(const Model& model) {
  Graph graph = ModelAccess::GraphOf(model);
  RONDO_TRY(AddBiases(graph));
  return FinishModel(std::move(graph), ModelAccess::PassOf(model));
}

// A model that no pass has seen has the file's tensors as they are. Adds those that match.
bool SelectUnmoved(const Graph& graph, std::string_view pattern, std::vector<Parameter>& whole) {
  bool found = false;
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    const Tensor& tensor = graph.tensors[id];
    if (!IsRealConstant(tensor) || tensor.provenance || !MatchesFileName(pattern, tensor.name))
      continue;
    found = true;
    const auto is_it = [id](const Parameter& parameter) { return parameter.tensor == id; };
    if (std::none_of(whole.begin(), whole.end(), is_it)) whole.push_back({tensor.name, id});
  }
  return found;
}

void RemoveParameters(std::vector<Parameter>& parameters, const std::vector<Parameter>& unwanted) {
  for (const Parameter& one : unwanted)
    std::erase_if(parameters, [&](const Parameter& other) { return other.tensor == one.tensor; });
}

// What `freeze` names.
struct Frozen {
  std::string_view selection;
  std::vector<Parameter> whole;
  std::vector<std::string_view> others;  // The patterns that name no layer's parameter.
};

Status FreezesAll(const Frozen& frozen) {
  return InvalidArgument("`freeze` of '%s' leaves nothing to train",
                         std::string(frozen.selection).c_str());
}

#if RONDO_CONVERSION
// Adds the parameters of layers that are now part of a fused one, and takes the patterns that name
// them out of `others`.
Status SelectFormer(const Model& model, std::string_view selection,
                    std::vector<std::string_view>& others, std::vector<Tensor>& views) {
  const Graph* former = ModelAccess::ImplOf(model).former.get();
  if (former == nullptr || selection == "all" || selection.starts_with("last:")) return {};
  std::vector<std::string_view> unmatched;
  RONDO_ASSIGN(const std::vector<Parameter> named,
               SelectLayers(former->parameters, selection, unmatched));
  for (const Parameter& parameter : named) {
    if (!HasParameter(ModelAccess::GraphOf(model), parameter.name))
      views.push_back(ViewOf(*former, parameter));
  }
  std::erase_if(others, [&](std::string_view pattern) {
    return std::find(unmatched.begin(), unmatched.end(), pattern) == unmatched.end();
  });
  return {};
}

// Adds the file's tensors that match and that the graph holds.
bool SelectFileTensors(const Graph& graph, std::string_view pattern, std::vector<Tensor>& views) {
  bool found = false;
  for (Tensor& view : FileTensorsIn(graph.tensors)) {
    if (!MatchesFileName(pattern, view.name)) continue;
    if (HasParameter(graph, view.name)) view.name.insert(0, kFilePrefix);
    views.push_back(std::move(view));
    found = true;
  }
  return found;
}

// How often the file's tensor of this very name is read, if it is one number throughout and in no
// layer. Loading may absorb such a tensor at one of its readers and keep it at another.
int ReadsOfNumber(const Graph& graph, std::string_view name) {
  if (name.starts_with(kFilePrefix)) name.remove_prefix(kFilePrefix.size());
  std::vector<bool> holds(graph.tensors.size());
  for (std::size_t id = 0; id < holds.size(); ++id) {
    const Tensor& tensor = graph.tensors[id];
    const FileTensor* stored = FileElementAt(tensor, 0).tensor;
    if (stored == nullptr || stored->name != name) continue;
    const auto bytes = tensor.data.view();
    holds[id] = std::equal(bytes.begin() + SizeOf(tensor.type), bytes.end(), bytes.begin());
  }
  for (const Parameter& parameter : graph.parameters) holds[parameter.tensor] = false;
  int reads = 0;
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      for (const TensorId id : node.inputs) reads += id != kNone && holds[id] ? 1 : 0;
    }
  }
  return reads;
}

// Loading absorbs constants: it merges a batch norm's, drops a state of zeros, and makes attributes
// of an epsilon or a slope. The file is then read as it is written, and fused only if that keeps
// what the patterns name. `missing` is the first pattern that names nothing even so.
Result<std::optional<Model>> LoadKeeping(const Model& model,
                                         std::span<const std::string_view> patterns,
                                         std::string_view& missing) {
  const ModelSource* source = ModelAccess::SourceOf(model);
  if (source == nullptr) return std::optional<Model>();
  RONDO_ASSIGN(const Model unfused, source->LoadLiterally(/*fuse=*/false));
  RONDO_ASSIGN(const Model fused, source->LoadLiterally(ModelAccess::PassOf(model) != nullptr));
  const Graph& before = ModelAccess::GraphOf(unfused);
  const Graph& after = ModelAccess::GraphOf(fused);
  bool keeps = true;
  for (const std::string_view pattern : patterns) {
    std::vector<Tensor> views;
    if (!SelectFileTensors(before, pattern, views)) {
      missing = pattern;
      return std::optional<Model>();
    }
    keeps = keeps && SelectFileTensors(after, pattern, views) &&
            ReadsOfNumber(after, pattern) == ReadsOfNumber(before, pattern);
  }
  return std::optional(keeps ? fused : unfused);
}

// The elements that the frozen patterns name other than by a layer's name. A constant that loading
// has absorbed has none, and trains only if it is named.
Result<std::vector<Tensor>> FrozenViews(const Model& model, const Graph& graph, Frozen& frozen) {
  std::vector<Tensor> views;
  RONDO_TRY(SelectFormer(model, frozen.selection, frozen.others, views));
  for (std::string_view pattern : frozen.others) {
    if (SelectFileTensors(graph, pattern, views) || SelectUnmoved(graph, pattern, frozen.whole))
      continue;
    const std::string_view patterns[] = {pattern};
    RONDO_ASSIGN(const std::optional<Model> literal, LoadKeeping(model, patterns, pattern));
    if (!literal) return MatchesNothing(graph.parameters, pattern);
    SelectFileTensors(ModelAccess::GraphOf(*literal), pattern, views);
  }
  return views;
}

// Drops the parameters that are all frozen. Those that are so in part go on as views.
void ThinOut(const Graph& graph, std::span<const Tensor> frozen, std::vector<Parameter>& whole,
             std::vector<Tensor>& views) {
  const std::vector<std::size_t> counts = CountElementsIn(frozen, graph, whole);
  std::vector<Parameter> kept;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    if (counts[i] == 0) {
      kept.push_back(whole[i]);
    } else if (counts[i] < graph.tensors[whole[i].tensor].shape.size()) {
      views.push_back(ViewOf(graph, whole[i]));
    }
  }
  whole = std::move(kept);
}

// Selects and freezes by the names that are not those of the model's layers now.
Status SelectViews(const Model& model, std::string_view selection, bool add_biases,
                   std::vector<std::string_view> patterns, Frozen& frozen, Trainable& trainable) {
  std::vector<Parameter>& whole = trainable.constants.parameters;
  RONDO_ASSIGN(const std::vector<Tensor> frozen_views, FrozenViews(model, trainable.graph, frozen));
  std::vector<Tensor> views;
  RONDO_TRY(SelectFormer(model, selection, patterns, views));
  const std::size_t former_count = views.size();
  const auto absent = std::find_if(patterns.begin(), patterns.end(), [&](std::string_view pattern) {
    return !SelectFileTensors(trainable.graph, pattern, views) &&
           !SelectUnmoved(trainable.graph, pattern, whole);
  });
  RemoveParameters(whole, frozen.whole);
  std::vector<Tensor> excluded = frozen_views;
  for (const Parameter& parameter : frozen.whole)
    excluded.push_back(ViewOf(trainable.graph, parameter));
  const auto is_number = [&](std::string_view pattern) {
    return ModelAccess::SourceOf(model) != nullptr && ReadsOfNumber(trainable.graph, pattern) > 0;
  };
  const auto doubtful =
      absent != patterns.end() ? absent : std::find_if(patterns.begin(), patterns.end(), is_number);
  if (doubtful != patterns.end()) {
    std::string_view missing = *doubtful;
    RONDO_ASSIGN(const std::optional<Model> literal, LoadKeeping(model, patterns, missing));
    if (!literal) return MatchesNothing(trainable.graph.parameters, missing);
    // The layers that were named may be other ones there, so they go by their elements.
    views.resize(former_count);
    const bool all = whole.size() == trainable.graph.parameters.size();
    for (std::size_t i = 0; !all && i < whole.size(); ++i)
      views.push_back(ViewOf(trainable.graph, whole[i]));
    RONDO_ASSIGN(trainable.model, add_biases ? WithBiases(*literal) : Result<Model>(*literal));
    trainable.graph = ModelAccess::GraphOf(trainable.model);
    whole = all ? trainable.graph.parameters : std::vector<Parameter>();
    for (const std::string_view pattern : patterns)
      SelectFileTensors(trainable.graph, pattern, views);
  }
  ThinOut(trainable.graph, frozen_views, whole, views);
  if (views.empty()) return {};
  RONDO_ASSIGN(trainable.constants, TrainViews(trainable.graph, whole, views, excluded));
  if (!trainable.constants.parameters.empty()) return {};
  if (!excluded.empty()) return FreezesAll(frozen);
  return InvalidArgument("'%s' is a copy of weights that are now those of one fused layer; name it",
                         views[0].name.c_str());
}
#endif

}  // namespace

Result<std::vector<Parameter>> SelectLayers(const std::vector<Parameter>& parameters,
                                            std::string_view selection,
                                            std::vector<std::string_view>& others) {
  std::vector<bool> chosen(parameters.size());
  if (constexpr std::string_view kLast = "last:"; selection.starts_with(kLast)) {
    int count = 0;
    const char* const end = selection.data() + selection.size();
    if (std::from_chars(selection.data() + kLast.size(), end, count).ptr != end || count < 1) {
      return InvalidArgument("'%s' should be last:N with N of 1 or more",
                             std::string(selection).c_str());
    }
    int last = 0;
    for (const Parameter& parameter : parameters) last = std::max(last, parameter.layer);
    for (std::size_t i = 0; i < parameters.size(); ++i)
      chosen[i] = parameters[i].layer > last - count;
  } else if (selection != "none") {
    for (std::size_t start = 0; start <= selection.size();) {
      const std::size_t end = std::min(selection.find(',', start), selection.size());
      const std::string_view pattern(selection.data() + start, end - start);
      bool found = pattern == "all";
      for (std::size_t i = 0; i < parameters.size(); ++i) {
        const std::string& name = parameters[i].name;
        if (pattern == "all" || Matches(pattern, name) || Matches(pattern, LayerOf(name)))
          found = chosen[i] = true;
      }
      if (!found) others.push_back(pattern);
      start = end + 1;
    }
  }
  std::vector<Parameter> selected;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (chosen[i]) selected.push_back(parameters[i]);
  }
  return selected;
}

Result<Trainable> SelectTrainable(const Model& model, std::string_view selection, bool add_biases,
                                  std::string_view freeze) {
  RONDO_ASSIGN(const Model biased, add_biases ? WithBiases(model) : Result<Model>(model));
  Trainable trainable{biased, ModelAccess::GraphOf(biased)};
  Graph& graph = trainable.graph;
  TrainedConstants& constants = trainable.constants;
  std::vector<std::string_view> others;
  RONDO_ASSIGN(constants.parameters, SelectLayers(graph.parameters, selection, others));
  Frozen frozen{freeze.empty() || selection == "none" ? "none" : freeze};
  RONDO_ASSIGN(frozen.whole, SelectLayers(graph.parameters, frozen.selection, frozen.others));
#if RONDO_CONVERSION
  RONDO_TRY(SelectViews(model, selection, add_biases, std::move(others), frozen, trainable));
  if (!constants.holders.empty()) return trainable;
#else
  for (const std::string_view pattern : others) {
    if (!SelectUnmoved(graph, pattern, constants.parameters))
      return MatchesNothing(graph.parameters, pattern);
  }
  for (const std::string_view pattern : frozen.others) {
    if (!SelectUnmoved(graph, pattern, frozen.whole))
      return MatchesNothing(graph.parameters, pattern);
  }
  RemoveParameters(constants.parameters, frozen.whole);
#endif
  if (constants.parameters.empty() && selection != "none") {
    return frozen.selection == "none" ? Unsupported("the model has no parameters to train")
                                      : FreezesAll(frozen);
  }
  constants.holders = constants.parameters;
  RONDO_TRY(WidenParameters(graph, constants.holders));
  return trainable;
}

Result<Graph> WithWeights(const Model& model, const TrainedConstants& constants,
                          std::span<const float> weights, bool keep_update) {
  Graph graph = ModelAccess::GraphOf(model);
#if RONDO_CONVERSION
  std::vector<float> values;
  if (!constants.weights.empty()) {
    RONDO_ASSIGN(values, ValuesOfHolders(graph, constants, weights));
    weights = values;
  }
#endif
  RONDO_TRY(StoreParameters(graph, constants.holders, weights, keep_update));
  return graph;
}

}  // namespace rondo
