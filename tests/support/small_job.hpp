#pragma once

#include <fmt/format.h>

#include "tests/support/files.hpp"
#include "wolfepack/train.hpp"

namespace wolfepack::test {

/// A small network on byte images, with row weights and validation, in a folder of its own.
class SmallJob {
 public:
  static constexpr std::size_t kRows = 701;
  static constexpr std::size_t kPixels = 12;

  SmallJob() {
    Values pixels;
    Values labels;
    Values weights;
    for (std::size_t row = 0; row < kRows; ++row) {
      for (std::size_t j = 0; j < kPixels; ++j)
        pixels.push_back(static_cast<double>(random_bits(row, j) % 256));
      labels.push_back(std::floor(
          (pixels[row * kPixels] + pixels.back() + 60 * random_signed(1, row) + 60) / 220));
      weights.push_back(static_cast<double>(1 + row % 3));
    }
    job.data.validation =
        job.data.train = {folder_.write("x.npy", npy(pixels, {kRows, 3, 4}, {"|u1"}))};
    job.data.validation_labels =
        job.data.train_labels = {folder_.write("y.npy", npy(labels, {kRows}, {"<i4"}))};
    job.data.train_weights = {folder_.write("w.npy", npy(weights, {kRows}))};
    job.model.layers = {{LayerType::dense, 9, Activation::tanh}};
    job.portions = 7;
    job.stages[0].max_iterations = 12;
    job.checkpoint.every_iterations = 3;
  }

  /// Changes to words and their pairs, in an embedding table.
  void use_text() {
    std::string text = "t,y\n";
    for (std::uint64_t row = 0; row < 3000; ++row)
      text += fmt::format("w{} k{} w{},{}\n", random_bits(1, row) % 99, row % 3,
                          random_bits(2, row) % 99, row % 3);
    job.data = {.train = {folder_.write("t.csv", text)},
                .validation_fraction = 0.1,
                .label = {"y"},
                .text = {"t"},
                .word_ngrams = 2,
                .buckets = 5000};
    job.model.layers = {{.type = LayerType::embedding, .dim = 5}};
  }

  /// Changes to a network with every kind of layer that a residual one has, on shifted images.
  void use_residual_network() {
    const LayerOptions conv{.type = LayerType::conv,
                            .activation = Activation::none,
                            .filters = 4,
                            .size = 3,
                            .padding = 1};
    const LayerOptions norm{.type = LayerType::batch_norm, .activation = Activation::relu};
    job.data.augment = {.flip = true, .shift = 1};
    job.model.layers = {
        conv,
        norm,
        {.type = LayerType::max_pool, .size = 3, .stride = 1, .padding = 1},
        {.type = LayerType::residual, .layers = {conv, norm, {.type = LayerType::layer_norm}}},
        {.type = LayerType::global_pool}};
  }

  Summary train_on(const std::string& device, std::size_t evaluators, bool resume = false) const {
    TrainOptions options;
    options.out = folder_ / "run";
    (resume ? options.resume : options.overwrite) = true;
    options.cache = folder_ / "cache";
    options.device = device;
    options.evaluators = evaluators;
    return train(job, options);
  }

  const TempFolder& folder() const { return folder_; }

  Job job;

 private:
  TempFolder folder_;
};

}  // namespace wolfepack::test
