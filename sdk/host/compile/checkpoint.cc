#include "sdk/host/compile/checkpoint.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "rondo/adapt.h"
#include "sdk/firmware/learner.h"
#include "sdk/host/files.h"
#include "sdk/training/checkpoint.h"
#include "sdk/training/checkpoint_format.h"

namespace rondo {
namespace emit {
namespace {

using checkpoint::BytesOf;
using checkpoint::ByteSpan;
using checkpoint::ReadAs;
using checkpoint::Records;
using firmware::Piece;

// The record "firmware".
struct Mark {
  std::uint32_t version = 1;
  std::uint32_t unused = 0;
  std::uint64_t identity = 0;  // Of the model, the parameters, the optimizer and the values' sizes.
  std::uint64_t number = 0;
};

// A slot can also hold the checkpoint of a build whose options took more words.
constexpr std::size_t kRoomForOthers = 256;

constexpr std::string_view kOptionPrefix = "firmware:";

// The options with which the workstation gets a trainer of the same parameters. The rest of them
// change only what is learnt.
template <class Options, class Visit>
void ForEachShapingOption(Options& options, Visit visit) {
  visit("trainable", options.trainable);
  visit("freeze", options.freeze);
  visit("add_biases", options.add_biases);
  visit("rank", options.rank);
  visit("seed", options.seed);
  visit("optimizer", options.optimizer);
  visit("momentum", options.momentum);
  visit("batch_size", options.batch_size);
  visit("loss", options.loss);
  visit("further_losses", options.further_losses);
  visit("stream", options.stream);
  visit("state", options.state);
  visit("calls", options.calls);
  visit("last_call_outputs", options.last_call_outputs);
}

template <class T>
concept Sequence = requires(T list) {
  list.resize(0);
};

Result<std::vector<std::byte>> CheckpointOf(const Trainer& trainer) {
  std::vector<std::byte> bytes(trainer.checkpoint_bytes());
  RONDO_TRY(trainer.SaveCheckpoint(bytes));
  return bytes;
}

// Of a checkpoint that is whole.
Records RecordsOf(ByteSpan bytes) {
  const auto size = static_cast<std::size_t>(ReadAs<checkpoint::Header>(bytes).bytes);
  return Records(bytes.first(size - sizeof(std::uint64_t)).subspan(sizeof(checkpoint::Header)));
}

// These records come first, so that they lie alike in every build of a model.
bool HoldsValues(std::string_view name) {
  return name == "run" || name == "streams" || name.starts_with(checkpoint::kParameterPrefix);
}

class PatternWriter {
 public:
  void AddText(ByteSpan bytes, Piece::Kind kind = Piece::kText) {
    std::vector<Piece>& pieces = pattern_.pieces;
    if (in_rest_) kind = Piece::kRest;
    if (pieces.empty() || pieces.back().kind != kind)
      pieces.push_back({kind, static_cast<std::uint32_t>(pattern_.text.size()), 0});
    pieces.back().bytes += bytes.size();
    pattern_.text.insert(pattern_.text.end(), bytes.begin(), bytes.end());
    pattern_.bytes += bytes.size();
  }
  void AddValues(std::size_t offset, std::size_t bytes, Piece::Kind kind = Piece::kValues) {
    pattern_.pieces.push_back(
        {kind, static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(bytes)});
    pattern_.bytes += bytes;
  }
  void StartRecord(const std::string& name, std::uint64_t size) {
    AddText(std::as_bytes(std::span(name.c_str(), name.size() + 1)));
    AddText(BytesOf(size));
  }
  void AddRecord(const std::string& name, ByteSpan bytes) {
    StartRecord(name, bytes.size());
    AddText(bytes);
  }

  // All that follows is one piece.
  void StartRest() { in_rest_ = true; }

  // The header comes first, and has the size of the whole.
  CheckpointPattern Finish() && {
    const std::uint64_t bytes = pattern_.bytes += sizeof(std::uint64_t);
    std::memcpy(pattern_.text.data() + offsetof(checkpoint::Header, bytes), &bytes, sizeof(bytes));
    return std::move(pattern_);
  }

 private:
  CheckpointPattern pattern_;
  bool in_rest_ = false;
};

void AddOptions(const TrainerOptions& options, PatternWriter& writer) {
  ForEachShapingOption(options, [&]<class T>(const char* name, const T& value) {
    if constexpr (Sequence<T>) {
      writer.AddRecord(std::string(kOptionPrefix) + name, std::as_bytes(std::span(value)));
    } else {
      writer.AddRecord(std::string(kOptionPrefix) + name, BytesOf(value));
    }
  });
  std::vector<std::int32_t> shapes;  // Each is its rank, then its sizes.
  for (const Shape& shape : options.sample_shapes) {
    shapes.push_back(shape.rank());
    shapes.insert(shapes.end(), shape.begin(), shape.end());
  }
  writer.AddRecord(std::string(kOptionPrefix) + "sample_shapes", std::as_bytes(std::span(shapes)));
}

template <class T>
void ReadOption(Records& records, const char* name, T& value) {
  const std::optional<ByteSpan> bytes = records.Find(kOptionPrefix, name);
  if (!bytes) return;
  if constexpr (Sequence<T>) {
    value.resize(bytes->size() / sizeof(value[0]));
    std::ranges::copy(bytes->first(value.size() * sizeof(value[0])),
                      std::as_writable_bytes(std::span(value)).begin());
  } else if constexpr (std::is_same_v<T, bool>) {
    value = ReadAs<std::uint8_t>(*bytes) != 0;
  } else {
    value = ReadAs<T>(*bytes);
  }
}

TrainerOptions OptionsIn(Records records) {
  TrainerOptions options;
  ForEachShapingOption(options,
                       [&](const char* name, auto& value) { ReadOption(records, name, value); });
  std::vector<std::int32_t> shapes;
  ReadOption(records, "sample_shapes", shapes);
  for (std::size_t i = 0; i < shapes.size();) {
    Shape& shape = options.sample_shapes.emplace_back();
    for (int rank = std::min(shapes[i++], Shape::kMaxRank); rank > 0 && i < shapes.size(); --rank)
      shape.push_back(shapes[i++]);
  }
  // A loss graph is not stored, and no step will be taken.
  if (options.loss == Loss::kGraph) options.loss = Loss::kMse;
  std::ranges::replace(options.further_losses, Loss::kGraph, Loss::kMse);
  return options;
}

// The stored checkpoint, as if it had been made with the trainer's own settings and task.
Result<std::vector<std::byte>> MadeToSuit(const Trainer& trainer, ByteSpan stored) {
  RONDO_ASSIGN(const std::vector<std::byte> own, CheckpointOf(trainer));
  PatternWriter writer;
  writer.AddText(BytesOf(checkpoint::Header()));
  Records records = RecordsOf(stored);
  while (const std::optional<Records::Record> record = records.Next()) {
    const bool replaced =
        record->name == "settings" || record->name == "task" || record->name == "streams";
    writer.AddRecord(std::string(record->name),
                     replaced ? *RecordsOf(own).Find(record->name) : record->bytes);
  }
  std::vector<std::byte> bytes = std::move(writer).Finish().text;
  Checksum checksum;
  checksum.Add(bytes);
  const std::uint64_t sum = checksum.value();
  std::ranges::copy(BytesOf(sum), std::back_inserter(bytes));
  return bytes;
}

Result<Mark> MarkOf(ByteSpan bytes) {
  RONDO_ASSIGN(const CheckpointSummary summary, SummarizeCheckpoint(bytes));
  const std::optional<ByteSpan> record =
      summary.version > 1 ? RecordsOf(bytes).Find("firmware") : std::nullopt;
  if (!record) {
    return InvalidArgument(
        "the checkpoint is a trainer's, not a compiled model's; resume its training to save it");
  }
  const auto mark = ReadAs<Mark>(*record);
  if (mark.version == Mark().version) return mark;
  return Unsupported("the firmware's record has version %u, but this release reads version 1",
                     mark.version);
}

}  // namespace

Result<CheckpointPattern> PatternOfCheckpoints(const Model& model, const FirmwarePlan& plan,
                                               std::size_t page_bytes) {
  const auto& [options, graph, program, feeds, stretch] = *plan.training;
  const FirmwareLayout& layout = plan.layout;
  TrainerOptions unbounded = options;
  unbounded.memory_budget = 0;
  RONDO_ASSIGN(const Trainer trainer, Trainer::Prepare(model, unbounded));
  RONDO_ASSIGN(const std::vector<std::byte> fresh, CheckpointOf(trainer));

  Records records = RecordsOf(fresh);
  const auto ids = ReadAs<RunIdentity::Ids>(*Records(records).Find("model"));
  Checksum identity;
  for (const std::uint64_t id : {ids.start, ids.file != 0 ? ids.file : ids.graph})
    identity.Add(BytesOf(id));
  identity.Add(BytesOf(options.optimizer));
  for (Records all = records; const std::optional<Records::Record> record = all.Next();) {
    if (HoldsValues(record->name)) identity.Add(BytesOf(std::uint64_t{record->bytes.size()}));
  }

  PatternWriter writer;
  const checkpoint::Header header;
  writer.AddText(BytesOf(header).first(offsetof(checkpoint::Header, bytes)), Piece::kIdentity);
  writer.AddText(BytesOf(header.bytes), Piece::kSize);
  writer.StartRecord("firmware", sizeof(Mark));
  writer.AddText(BytesOf(Mark{.identity = identity.value()}).first(offsetof(Mark, number)),
                 Piece::kIdentity);
  writer.AddValues(layout.progress + offsetof(firmware::Ledger, checkpoints), sizeof(Mark::number),
                   Piece::kNumber);

  const std::size_t array_bytes = program.weight_count * sizeof(float);
  const TensorInfo* parameter = trainer.parameters().data();
  std::size_t first = 0;  // The parameter's place in each array.
  for (Records all = records; const std::optional<Records::Record> record = all.Next();) {
    if (!HoldsValues(record->name)) continue;
    writer.StartRecord(std::string(record->name), record->bytes.size());
    if (record->name == "run") {
      writer.AddValues(layout.progress + offsetof(firmware::Ledger, progress.step),
                       sizeof(checkpoint::Place::step));
      writer.AddText(record->bytes.subspan(sizeof(checkpoint::Place::step)));
    } else if (record->name == "streams") {
      for (std::size_t i = 0; i < layout.training_states.size(); ++i) {
        const std::size_t bytes =
            graph.graph.variables[i].initial.byte_size() * CallsPerBatch(graph, options);
        writer.AddValues(layout.training_states[i], bytes);
        writer.AddText(std::vector<std::byte>(RoundUp(bytes, sizeof(std::int64_t)) - bytes));
      }
    } else {
      const std::size_t bytes = parameter++->shape.size() * sizeof(float);
      for (std::size_t k = 0; k * bytes < record->bytes.size(); ++k)
        writer.AddValues(
            (k == 0 ? layout.weights : layout.optimizer + (k - 1) * array_bytes) + first, bytes);
      first += bytes;
    }
  }

  writer.StartRest();
  AddOptions(options, writer);
  if (plan.adapting && plan.adapting->task.new_classes > 0)
    writer.AddRecord(std::string(kOptionPrefix) + "new_classes",
                     BytesOf(plan.adapting->task.new_classes));
  while (const std::optional<Records::Record> record = records.Next()) {
    if (!HoldsValues(record->name)) writer.AddRecord(std::string(record->name), record->bytes);
  }
  CheckpointPattern pattern = std::move(writer).Finish();
  pattern.slot_bytes = RoundUp(pattern.bytes + kRoomForOthers, page_bytes);
  return pattern;
}

Result<Model> ApplySlot(const Model& model, ByteSpan slot) {
  RONDO_TRY(MarkOf(slot).status());
  Records records = RecordsOf(slot);
  int new_classes = 0;
  ReadOption(records, "new_classes", new_classes);
  const Result<Model> grown = WithNewClasses(model, new_classes);
  Result<Trainer> trainer =
      grown.ok() ? Trainer::Prepare(*grown, OptionsIn(records)) : grown.status();
  RONDO_TRY(WithContext(trainer.status(), "it does not suit the model"));
  RONDO_ASSIGN(const std::vector<std::byte> suited, MadeToSuit(*trainer, slot));
  RONDO_TRY(trainer->RestoreCheckpoint(suited));
  return trainer->ToModel();
}

}  // namespace emit

Result<Model> ApplyFirmwareCheckpoint(const Model& model, const std::vector<std::string>& paths) {
  // One slot may be blank, or torn by a power cut.
  Status failure = InvalidArgument("no checkpoint is named");
  std::map<std::uint64_t, std::pair<std::string, Bytes>> whole;
  for (const std::string& path : paths) {
    RONDO_ASSIGN(Bytes bytes, ReadFile(path));
    const Result<emit::Mark> mark = emit::MarkOf(bytes.view());
    if (mark.ok()) {
      whole[mark->number] = {path, std::move(bytes)};
      continue;
    }
    failure = WithContext(mark.status(), "%s", path.c_str());
    if (failure.code() != StatusCode::kInvalidFile) return failure;
  }
  if (whole.empty()) return failure;
  const auto& [path, newest] = whole.rbegin()->second;
  Result<Model> learnt = emit::ApplySlot(model, newest.view());
  RONDO_TRY(WithContext(learnt.status(), "%s", path.c_str()));
  return learnt;
}

}  // namespace rondo
