// The entries of FileInfo::metadata that the reader and the writer treat specially.

#ifndef RONDO_LOADERS_CIRCLE_METADATA_H_
#define RONDO_LOADERS_CIRCLE_METADATA_H_

#include <span>
#include <vector>

#include "engine/metadata.h"
#include "loaders/circle/training_metadata.h"

namespace rondo::fb {
struct Training;
}

namespace rondo::circle {

inline constexpr char kTrainingEntry[] = "CIRCLE_TRAINING";
inline constexpr char kTrainingIdentifier[] = "CTR0";

// Circle has no hybrid layers, so this entry keeps what would make them again: a byte for its
// version, then the InputRounding of each buffer.
inline constexpr char kHybridEntry[] = "Rondo.hybrid";
inline constexpr std::byte kHybridVersion{1};

// Entries with this prefix exist in memory only.
inline constexpr char kInternalPrefix[] = "rondo:";
// The names, each ended by a zero, of the tensors that belong to trainable operators.
inline constexpr char kTrainableEntry[] = "rondo:trainable";
// The zip archive of labels and vocabularies that TFLite's metadata tools append to a file.
inline constexpr char kArchiveEntry[] = "rondo:archive";

// The verified root of a CIRCLE_TRAINING entry, or null.
const fb::Training* OpenTraining(const Bytes& data);
Bytes EncodeTraining(const TrainingMetadata& metadata, const std::vector<int>& trainable_operators);

// Adds kTrainableEntry. Operator i of the file made the tensors from ends[i - 1] up to ends[i].
Status NameTrainableTensors(Graph& graph, std::span<const TensorId> ends);

// The zip archive at the end of the file, or nothing.
std::span<const std::byte> FindArchive(std::span<const std::byte> file);
// Appends such an archive, moving the positions that it holds.
void AppendArchive(std::span<const std::byte> archive, std::vector<std::byte>& file);

}  // namespace rondo::circle

#endif  // RONDO_LOADERS_CIRCLE_METADATA_H_
