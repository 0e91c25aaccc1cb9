// Arrays are used where they lie, unless the schema asks for another form.

#include <cmath>

#include "core/errors.hpp"
#include "data/batch.hpp"
#include "data/labels.hpp"
#include "data/reader.hpp"
#include "data/scratch.hpp"

namespace wolfepack {
namespace {

constexpr std::uint64_t kArrayBatchValues = 1 << 18;

/// An array holds images if it has unsigned bytes in rows of two or more dimensions.
bool holds_images(const Array& inputs) {
  return inputs.stored_type == "uint8" && inputs.row_shape.size() >= 2;
}

bool holds_ids(const Array& inputs, const Schema& schema) {
  return schema.counts_repeats && inputs.is_integer && inputs.sparse.count == 0;
}

void check_same_rows(const Array& inputs, const Array& other) {
  if (inputs.count() == other.count()) return;
  reject("{} has {}, but {} has {}", inputs.name, counted(inputs.count(), "row"), other.name,
         grouped(other.count()));
}

/// Throws InputError unless the rows have the schema's shape, or that shape flattened.
void check_shape(const Array& inputs, const Schema& schema) {
  const auto without_ones = [](std::vector<std::uint64_t> sizes) {
    std::erase(sizes, 1);
    return sizes;
  };
  const auto shape = without_ones(inputs.row_shape);
  if (std::max(inputs.rows.width, inputs.sparse.width) != schema.features() ||
      (shape.size() > 1 && shape != without_ones(schema.shape))) {
    reject("{} has rows of {} values, but the model takes {}", inputs.name,
           shape_text(inputs.row_shape), shape_text(schema.shape));
  }
  if (holds_images(inputs) && !schema.pixels) {
    reject(
        "{} holds 8-bit images, but the model was not trained on those; convert them as its "
        "training data was",
        inputs.name);
  }
}

/// A model of pixels scales integers of any type, and takes floats as already scaled.
double input_scale_of(const Array& inputs, const Schema& schema) {
  if (!schema.pixels || !inputs.is_integer) return 1;
  if (inputs.stored_type == "uint8") return 1.0 / 255;
  const ConstSpan values = inputs.rows.values;
  const double most = std::round(1 / schema.pixel_scale());
  for (std::uint64_t i = 0; schema.rules >= ReadingRules::third && i < values.size; ++i) {
    if (value_at(values, i) <= most) continue;
    reject("{} holds {}, but the model's pixels go up to {}; pass floats that are scaled to [0, 1]",
           inputs.name, value_at(values, i), most);
  }
  return schema.pixel_scale();
}

std::uint64_t id_at(const Array& inputs, std::uint64_t index, std::uint64_t ids) {
  const double id = value_at(inputs.rows.values, index);
  if (id >= 0 && id < static_cast<double>(ids)) return static_cast<std::uint64_t>(id);
  reject("row {} of {} holds the id {}, but the embedding's ids run from 0 to {}",
         index / inputs.rows.width + 1, inputs.name, id, ids - 1);
}

std::uint64_t count_ids(const Source& source) {
  std::uint64_t ids = 0;
  for (const Array& inputs : source.arrays) {
    if (!inputs.is_integer)
      reject("an embedding takes text or whole-number ids, but {} holds {}", inputs.name,
             inputs.stored_type);
    for (std::uint64_t i = 0; i < inputs.rows.values.size; ++i)
      ids = std::max(ids, id_at(inputs, i, kMostFeatures) + 1);
  }
  return ids;
}

DenseRows encode_targets(const Array& labels, const Schema& schema, const Cache& cache) {
  if (labels.rows.width != schema.labels.size()) {
    reject("{} has {} per row, but the model predicts {}", labels.name,
           counted(labels.rows.width, "value"), schema.labels.size());
  }
  const LabelEncoder encoder(schema);
  const DType type = target_type(schema);
  ScratchWriter out(cache);
  for (std::uint64_t i = 0; i < labels.rows.values.size; ++i) {
    const double label = value_at(labels.rows.values, i);
    const auto target = encoder.encode(label);
    if (!target)
      reject("row {} of {} has the label {}, {}", i / labels.rows.width + 1, labels.name, label,
             encoder.complaint());
    out.write_as(type, *target);
  }
  return {out.finish(type), labels.rows.count, labels.rows.width};
}

DenseRows encode_weights(const Array& weights, const Cache& cache) {
  const DenseRows& rows = weights.rows;
  if (rows.width != 1)
    reject("{} has {} values per row, but a row has one weight", weights.name, rows.width);
  ScratchWriter out(cache);
  for (std::uint64_t row = 0; row < rows.count; ++row) {
    if (rows.at(row) < 0)
      reject("row {} of {} has the negative weight {}", row + 1, weights.name, rows.at(row));
    out.write_as(DType::f64, rows.at(row));
  }
  return {out.finish(DType::f64), rows.count, 1};
}

/// Copies rows into the schema's form. Ids need that, and so do numbers that the model was trained
/// on as a table or as sparse rows.
Examples recode(const Array& inputs, Range rows, const Schema& schema) {
  Batch batch(schema);
  const std::uint64_t features = schema.features();
  const auto set = [&](std::uint64_t feature, double value) {
    if (!schema.columns.empty())
      value = (value - schema.columns[feature].shift) * schema.columns[feature].scale;
    batch.set(feature, value);
  };
  for (auto row = rows.begin; row < rows.end; ++row) {
    batch.begin_row();
    if (inputs.sparse.count > 0) {
      for (std::uint64_t j = 0; j < schema.columns.size(); ++j) set(j, 0);
      const Range entries = inputs.sparse.entries(row);
      for (auto k = entries.begin; k < entries.end; ++k)
        set(inputs.sparse.indices.as<std::uint32_t>()[k], value_at(inputs.sparse.values, k));
    }
    for (std::uint64_t j = 0; j < inputs.rows.width; ++j) {
      if (holds_ids(inputs, schema)) {
        batch.set(id_at(inputs, row * inputs.rows.width + j, features), 1);
      } else {
        set(j, inputs.rows.at(row, j));
      }
    }
  }
  return batch.finish();
}

class ArrayReader final : public Reader {
 public:
  Inference infer(const Source& source, const ModelNeeds& needs,
                  const Reading& reading) const override {
    const Array& first = source.arrays[0];
    Schema schema{source.format, first.row_shape, first.sparse.count > 0, holds_images(first),
                  needs.type};
    if (needs.embedded_ids && !schema.sparse) {
      const std::uint64_t ids = count_ids(source);
      schema = {.format = source.format,
                .shape = {*needs.embedded_ids > 0 ? *needs.embedded_ids : ids},
                .sparse = true,
                .type = needs.type,
                .counts_repeats = true};
    }
    schema.rules = needs.rules;
    if (!needs.labelled) return {schema};
    check_labelled(source);
    NumericLabels labels;
    std::uint64_t rows = 0;
    for (std::size_t i = 0; i < source.labels.size(); ++i) {
      const Array& array = source.labels[i];
      check_same_rows(source.arrays[i], array);
      rows += array.rows.count;
      for (std::uint64_t k = 0; k < needs.classes; ++k) labels.add(static_cast<double>(k));
      if (needs.classes > 0) continue;
      const bool may_be_classes = needs.loss ? is_for_classes(*needs.loss) : array.is_integer;
      for (std::uint64_t row = 0; may_be_classes && row < array.rows.count; ++row)
        labels.add(array.rows.at(row));
      // One label that is not whole makes settle() choose regression.
      if (!may_be_classes) labels.add(0.5);
    }
    for (std::uint64_t k = 0; k < source.labels[0].rows.width; ++k)
      schema.labels.push_back(std::to_string(k));
    labels.settle(
        schema,
        {source.labels[0].name, needs.classes > 0 ? std::nullopt : std::optional(rows), needs.loss},
        reading.note);
    return {schema};
  }

  void read(const Source& source, const Schema& schema, Purpose purpose, const Reading& reading,
            const BatchSink& sink) const override {
    if (purpose != Purpose::predict) check_labelled(source);
    for (std::size_t i = 0; i < source.arrays.size(); ++i) {
      const Array& inputs = source.arrays[i];
      if (!holds_ids(inputs, schema)) check_shape(inputs, schema);
      if (inputs.stored_type != source.arrays[0].stored_type) {
        reject("{} holds {}, but {} holds {}", source.arrays[0].name, source.arrays[0].stored_type,
               inputs.name, inputs.stored_type);
      }
      Examples all{inputs.rows, input_scale_of(inputs, schema), {}, {}, inputs.sparse};
      if (purpose != Purpose::predict) {
        check_same_rows(inputs, source.labels[i]);
        all.targets = encode_targets(source.labels[i], schema, reading.cache);
      }
      if (purpose != Purpose::predict && !source.weights.empty()) {
        check_same_rows(inputs, source.weights[i]);
        all.weights = encode_weights(source.weights[i], reading.cache);
      }
      if (is_used_in_place(inputs, schema)) {
        sink(all);
      } else {
        recode_all(inputs, all, schema, sink);
      }
    }
  }

 private:
  static void check_labelled(const Source& source) {
    if (!source.labels.empty()) return;
    reject("{} holds no labels, so name their file with {}, or in data.validation_labels",
           source.name, job_key("data.train_labels", "FILE"));
  }

  static void recode_all(const Array& inputs, const Examples& all, const Schema& schema,
                         const BatchSink& sink) {
    const std::uint64_t step =
        divide_up(kArrayBatchValues, std::max(inputs.rows.width, inputs.sparse.width));
    for (std::uint64_t first = 0; first < all.rows(); first += step) {
      const Range rows{first, std::min(first + step, all.rows())};
      Examples batch = recode(inputs, rows, schema);
      batch.targets = all.targets.part(rows);
      batch.weights = all.weights.part(rows);
      sink(batch);
    }
  }
};

}  // namespace

bool is_used_in_place(const Array& inputs, const Schema& schema) {
  return schema.columns.empty() && !schema.averaged && schema.sparse == (inputs.sparse.count > 0);
}

const Reader& array_reader() {
  static const ArrayReader reader;
  return reader;
}

}  // namespace wolfepack
