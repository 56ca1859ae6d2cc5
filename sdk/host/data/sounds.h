// A WAV file as a model's input or target.

#ifndef RONDO_SDK_HOST_DATA_SOUNDS_H_
#define RONDO_SDK_HOST_DATA_SOUNDS_H_

#include "sdk/host/data/samples.h"

namespace rondo {

// Checks that the model takes a waveform with the file's channels. The file stays a log with a row
// per instant, which zeros fill up to one window. With `state` it becomes an array of whole calls.
Status FitSound(DataFile& sound, const SampleSpec& spec, const Reading& reading);

// Gives a target the rows that FitSound gave the input. Does nothing unless both are sounds.
Status FitTargetSound(DataFile& target, const DataFile& input);

// For samples of this shape from a WAV file. Nothing for any other file.
ChannelsFirst ChannelsFirstOfSound(const DataFile& file, const Shape& shape);

// Passes unless both are sounds, at different rates.
Status CheckRatesAgree(const DataFile& a, const DataFile& b);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_SOUNDS_H_
