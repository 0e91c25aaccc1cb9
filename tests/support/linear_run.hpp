#pragma once

#include "tests/support/linear_jobs.hpp"
#include "wolfepack/train.hpp"

namespace wolfepack::test {

/// Trains one of the linear cases in this process.
class LinearRun : public testing::TestWithParam<LinearCase> {
 protected:
  Trained train_on(const std::string& device, std::size_t evaluators, bool resume = false) {
    TrainOptions options;
    options.out = folder_ / "run";
    (resume ? options.resume : options.overwrite) = true;
    options.cache = folder_ / "cache";
    options.device = device;
    options.evaluators = evaluators;
    options.on_note = [this](const Message& note) { notes_ += note.line() + '\n'; };
    return train(job_, options);
  }

  /// Stops after every `stride` passes, which is often within a solve or a search, and resumes.
  Trained train_in_pieces(const std::string& device, std::uint64_t stride) {
    std::uint64_t& limit = job_.stages[0].max_evaluations;
    for (limit = stride;; limit += stride) {
      Trained piece = train_on(device, 1 + limit % 3, limit > stride);
      if (piece.stop_reason == StopReason::max_evaluations) continue;
      limit = 0;
      return piece;
    }
  }

  const std::string& notes() const { return notes_; }

 private:
  TempFolder folder_;
  Job job_ = read_job(write_linear_job(folder_, GetParam()));
  std::string notes_;
};

}  // namespace wolfepack::test
