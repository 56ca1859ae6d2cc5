#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "cli/text.h"

namespace rondo::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

int TerminalColumns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string Describe(const Metrics& metrics) {
  std::string text = Format("loss %.4g", metrics.loss);
  if (metrics.accuracy) text += Format("  accuracy %.1f%%", 100 * *metrics.accuracy);
  return text;
}

std::string DescribeEpoch(const Progress& progress, int epochs) {
  std::string text = Format("epoch %d/%d  ", progress.epoch, epochs) + Describe(progress.training);
  if (progress.validation) text += "  validation " + Describe(*progress.validation);
  return text;
}

}  // namespace

ProgressDisplay::ProgressDisplay(int epochs, std::size_t samples, const Progress& start)
    : terminal_(isatty(STDERR_FILENO) != 0),
      epochs_(epochs),
      samples_(samples),
      first_fraction_(FractionOf(start)) {}

double ProgressDisplay::FractionOf(const Progress& progress) const {
  return (progress.epoch + static_cast<double>(progress.position) / static_cast<double>(samples_)) /
         std::max(epochs_, 1);
}

void ProgressDisplay::ShowStep(const Progress& progress) {
  if (terminal_ && Clock::now() - drawn_ > std::chrono::milliseconds(50)) DrawBar(progress);
}

void ProgressDisplay::ShowEpoch(const Progress& progress) {
  losses_.push_back(progress.training.loss);
  // A terminal keeps about ten of the lines, above the bar.
  if (!terminal_ || progress.epoch == epochs_ || progress.epoch % ((epochs_ - 1) / 10 + 1) == 0) {
    std::fprintf(stderr, "%s%s\n", terminal_ ? kClearLine : "",
                 DescribeEpoch(progress, epochs_).c_str());
    drawn_ = {};
  }
  ShowStep(progress);
}

void ProgressDisplay::DrawBar(const Progress& progress) {
  drawn_ = Clock::now();
  const double fraction = FractionOf(progress);
  const double left = seconds() * (1 - fraction) / std::max(fraction - first_fraction_, 1e-9);
  const std::string text = Format(" %3.0f%%  epoch %d/%d  %s  %s left", 100 * fraction,
                                  std::min(progress.epoch + 1, epochs_), epochs_,
                                  Describe(progress.training).c_str(), HumanSeconds(left).c_str());
  // A line that wrapped could not be drawn over.
  const int columns = TerminalColumns() - 1;
  const int width = std::clamp(columns - 64, 0, 30);
  std::string bar;
  for (int i = 0; i < width; ++i) bar += i + 0.5 < fraction * width ? "█" : "░";
  std::fprintf(stderr, "%s%s%.*s", kClearLine, bar.c_str(), columns - width, text.c_str());
}

void ProgressDisplay::Finish() {
  if (!terminal_) return;
  std::fputs(kClearLine, stderr);
  if (losses_.size() > 1) DrawCurve();
}

// A column per epoch, or per few, in eighths of a character from zero up.
void ProgressDisplay::DrawCurve() const {
  constexpr const char* kEighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr int kRows = 5;
  const std::size_t room = std::clamp(TerminalColumns() - 12, 2, 60);
  const std::size_t columns = losses_.size() < room ? room / losses_.size() * losses_.size() : room;
  const float top = *std::max_element(losses_.begin(), losses_.end());
  if (!(top > 0)) return;
  std::fputc('\n', stderr);
  for (int row = kRows - 1; row >= 0; --row) {
    std::string line = row == kRows - 1 ? Format("%9.3g ", top)
                                        : Format("%9s ", row == 0           ? "0"
                                                         : row == kRows / 2 ? "loss"
                                                                            : "");
    for (std::size_t column = 0; column < columns; ++column) {
      const float height = std::ceil(losses_[column * losses_.size() / columns] / top * kRows * 8);
      line +=
          kEighths[static_cast<int>(std::clamp<float>(height - static_cast<float>(8 * row), 0, 8))];
    }
    std::fprintf(stderr, "%s\n", line.c_str());
  }
  std::fputc('\n', stderr);
}

}  // namespace rondo::cli
