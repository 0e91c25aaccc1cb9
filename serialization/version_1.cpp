// Version 1 stored fields by position. The layouts here are frozen: they use none of the `fields`
// functions that follow today's structs, and whatever version 1 lacked keeps its default.

#include "serialization/version_1.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "job/file.hpp"
#include "job/settings.hpp"

namespace wolfepack {

namespace version_1 {

/// One of today's structs, to be read in version 1's layout.
template <class T>
struct Old : T {};

template <class T>
void read_list(ArchiveReader& archive, std::vector<T>& list) {
  std::vector<Old<T>> old;
  archive(old);
  list.assign(std::make_move_iterator(old.begin()), std::make_move_iterator(old.end()));
}

void fields(ArchiveReader& archive, Old<LayerOptions>& layer) {
  archive(layer.type, layer.units, layer.activation.emplace(), layer.filters, layer.size,
          layer.stride, layer.padding, layer.rate, layer.dim, layer.pool, layer.ids);
}

void fields(ArchiveReader& archive, Old<Column>& column) {
  archive(column.name, column.kind, column.shift, column.scale, column.mean, column.words);
}

void fields(ArchiveReader& archive, Old<Scaling::Block>& block) {
  archive(block.slice.offset, block.slice.rows, block.slice.cols, block.scales, block.by_row);
  ArchiveReader::require(is_real(block.scales.type), "a scaling is not of floats");
}

void fields(ArchiveReader& archive, Old<Staleness>& staleness) {
  archive(staleness.mean, staleness.most, staleness.dropped);
}

void fields(ArchiveReader& archive, Old<Iteration>& record) {
  std::optional<Old<Staleness>> staleness;
  archive(record.stage, record.iteration, record.evaluations, record.seconds, record.objective,
          record.gradient_norm, record.step, record.validation_loss, staleness);
  record.staleness = staleness;
}

void fields(ArchiveReader& archive, Old<WorkerSummary>& worker) {
  archive(worker.name, worker.link, worker.evaluators, worker.rows, worker.share,
          worker.rows_per_second, worker.bytes_sent, worker.bytes_received, worker.failures,
          worker.present);
}

/// Version 1 kept a job's keys and the descriptions of its data in one map.
RunIdentity identity_from(const Settings& settings) {
  constexpr std::string_view kContent = "content.";
  RunIdentity identity{.rules = ReadingRules::first};
  std::vector<std::string> assignments;
  for (const auto& [key, text] : settings) {
    if (key.starts_with(kContent)) {
      identity.contents[key.substr(kContent.size())] = text;
    } else {
      assignments.push_back(fmt::format("{}={}", key, text));
    }
  }
  // A list grows an item at a time, so stage.9 must come before stage.10.
  std::ranges::stable_sort(assignments, {},
                           [](const std::string& text) { return text.rfind('.', text.find('=')); });
  identity.job = job_text(parse_job("", "", assignments));
  return identity;
}

/// Version 1 froze a parameter with a scale of 0. It gets 1, at every `stride`th value.
ConstBuffer without_zeros(const ConstBuffer& scales, std::size_t stride = 1) {
  ArchiveReader::require(scales.empty() || is_real(scales.type), "a scaling is not of floats");
  std::vector<double> values = to_doubles(scales);
  for (std::size_t i = 0; i < values.size(); i += stride)
    values[i] = values[i] == 0 ? 1 : values[i];
  return values.empty() ? ConstBuffer{} : host_buffer(scales.type, values);
}

void read_setup(ArchiveReader& archive, Setup& setup) {
  ConstBuffer unused;
  std::vector<Scaling::Block> full;
  archive(setup.start.parameters, setup.start.constants, unused, unused);
  read_list(archive, full);
  read_list(archive, setup.scaling.blocks);
  archive(setup.baseline_loss);
  if (setup.scaling.empty()) return;
  Scaling::Block& first = setup.scaling.blocks[0];
  std::vector<std::uint32_t> idle;
  for (std::uint32_t j = 0; j < first.scales.size; ++j) {
    if (value_at(first.scales, j) == 0) idle.push_back(j);
  }
  setup.idle_inputs = owning(std::move(idle));
  if (!full.empty() && full[0].scales.size > first.scales.size)
    first.triangle = without_zeros(full[0].scales, first.scales.size + 1);
  first.scales = without_zeros(first.scales);
}

void read_progress(ArchiveReader& archive, Checkpoint& checkpoint) {
  Progress& progress = checkpoint.progress;
  std::vector<Iteration>& records = checkpoint.earlier_records;
  std::uint64_t best = 0;
  archive(progress.stage, progress.stage_evaluations, progress.stage_start_seconds,
          progress.iterations, progress.evaluations, progress.seconds);
  read_list(archive, records);
  archive(progress.pass_seconds, progress.kernel_paths);
  read_list(archive, progress.workers);
  archive(best, progress.best_parameters, progress.first_objective);
  if (!progress.best_parameters.empty() && best < records.size()) progress.best = records[best];
  if (records.empty()) return;
  progress.last = records.back();
  records.pop_back();
}

/// A list of unnamed numbers, and the names that they have now. A shorter list has the first names.
struct NumberList {
  std::string_view old_name;
  std::string_view prefix;
  std::string_view names;
};

constexpr std::array<NumberList, 10> kNumberLists = {{
    {"iterate", "",
     "iteration objective gradient_norm step slope stuck claimed_objective start_square"},
    {"alternation", "",
     "iteration objective gradient_norm alternation.decrease alternation.reach "
     "alternation.started"},
    {"search", "search.", "slope rounding scaled step trials settling finite_below"},
    {"search.bracket", "search.",
     "bracketed best.step best.change best.slope other.step other.change other.slope width "
     "earlier_width"},
    {"search.seen", "search.", "longest level_step idle_step"},
    {"convergence", "convergence.",
     "first gradient_norm inverse_curvature lowest_objective lowest_norm stalled"},
    {"history", "history.", "inverse_curvature"},
    {"dense", "dense.", "inverse_curvature scale"},
    {"descent", "",
     "descent.steps descent.rows_seen descent.objective_sum descent.square_sum "
     "embedding.shrinkage"},
    {"batches", "batches.", "epoch next_row steps total_staleness most_staleness dropped"},
}};

void read_optimizer(ArchiveReader& archive, OptimizerState& state) {
  archive(state.numbers, state.vectors);
  for (const auto& [old_name, prefix, all_names] : kNumberLists) {
    const auto list = state.numbers.extract(std::string(old_name));
    if (!list) continue;
    std::istringstream names{std::string(all_names)};
    std::string name;
    for (const double number : list.mapped()) {
      if (names >> name) state.numbers[std::string(prefix) + name] = {number};
    }
  }
  const auto table = state.vectors.find("table");
  const bool has_table =
      table != state.vectors.end() && !table->second.empty() && !table->second[0].empty();
  if (!has_table) state.numbers.erase("embedding.shrinkage");
  for (const std::string suffix : {"", ".first", ".second"}) {
    const auto old = state.vectors.extract("table" + suffix);
    if (old && has_table) state.vectors["embedding" + suffix] = std::move(old.mapped());
  }
  state.vectors.erase("units.inverse");
  for (ConstBuffer& units : state.vectors["units"]) units = without_zeros(units);
  if (state.vectors["units"].empty()) state.vectors.erase("units");
  // A preconditioned optimiser kept its point and gradient in scaled coordinates. Its curvature
  // still holds, but the gradient is computed again and any line search starts over.
  if (const auto scaled = state.vectors.extract("preconditioned")) {
    ArchiveReader::require(scaled.mapped().size() == 2, "the optimiser has no point");
    state.vectors["point"] = {scaled.mapped()[1]};
    state.vectors.erase("gradient");
    state.vectors.erase("direction");
  }
}

}  // namespace version_1

TrainedModel read_version_1_model(ArchiveReader& archive) {
  TrainedModel model;
  Architecture& network = model.architecture;
  archive(network.precision, network.input_shape);
  version_1::read_list(archive, network.hidden);
  archive(network.outputs, network.loss, network.huber_delta, network.sparse);
  Schema& schema = model.schema;
  archive(schema.format, schema.shape, schema.sparse, schema.pixels, schema.type);
  version_1::read_list(archive, schema.columns);
  archive(schema.missing, schema.missing_values, schema.word_ngrams, schema.buckets,
          schema.counts_repeats, schema.averaged, schema.headerless, schema.quotes, schema.decimal,
          schema.index_base, schema.loss, schema.labels, schema.classes);
  schema.rules = ReadingRules::first;
  archive(model.centres, model.parameters, model.offsets);
  return model;
}

Checkpoint read_version_1_checkpoint(ArchiveReader& archive) {
  Checkpoint checkpoint;
  Settings settings;
  archive(settings, checkpoint.portions);
  version_1::read_setup(archive, checkpoint.setup);
  version_1::read_progress(archive, checkpoint);
  version_1::read_optimizer(archive, checkpoint.optimizer);
  checkpoint.identity = version_1::identity_from(settings);
  return checkpoint;
}

}  // namespace wolfepack
