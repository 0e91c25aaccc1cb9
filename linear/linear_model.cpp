#include "linear/linear_model.hpp"

namespace wolfepack {

LinearTerms LinearTerms::of(const Network& network, const RowFacts& train,
                            const FitOptions& options) {
  const bool sparse = network.architecture().sparse;
  const bool all_ones = sparse && train.form.all_ones;
  const std::uint64_t features = network.inputs();
  const std::uint64_t rows = train.rows(Split::train);
  const auto entries = static_cast<double>(sparse ? train.entries : rows * features);
  return {.features = features,
          .outputs = network.architecture().outputs,
          .intercept = options.intercept,
          .rows = rows,
          .weight = train.weight,
          .sparse = sparse,
          .all_ones = all_ones,
          .narrow = sparse && (all_ones || train.form.input_type == DType::f32),
          .is_centred = network.is_centred(),
          .exclusive = std::min(options.exclusive, features),
          .typical_value = sparse ? train.typical_value : 0,
          .entries = entries,
          .pairs = sparse ? train.pairs : entries * static_cast<double>(features + 3) / 2};
}

}  // namespace wolfepack
