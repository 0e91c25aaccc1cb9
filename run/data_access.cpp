#include "run/data_access.hpp"

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "job/settings.hpp"
#include "run/host_notes.hpp"
#include "serialization/model_fields.hpp"

namespace wolfepack {
namespace {

/// What a cached conversion keeps beside its examples.
struct Findings {
  Schema schema;
  std::vector<Message> notes;
};

template <class Archive>
void fields(Archive& archive, Findings& findings) {
  archive(findings.schema, findings.notes);
}

std::string way_of(const ModelNeeds& needs) {
  return fmt::format("{} {} {} {} {} {} {}", name_of(needs.rules), needs.averaged,
                     needs.loss ? name_of(*needs.loss) : "", name_of(needs.type), needs.standardize,
                     needs.embedded_ids ? std::to_string(*needs.embedded_ids) : "", needs.labelled);
}

}  // namespace

DataAccess::DataAccess(DataOptions options, const HostOptions& host)
    : options_(std::move(options)),
      open_parquet_(host.open_parquet),
      note_(notes_for(host)),
      progress_([show = host.on_progress, interrupted = host.interrupted](const std::string& task,
                                                                          double share) {
        if (interrupted && interrupted()) throw Interrupted();
        if (show && !task.empty()) show(task, share);
      }),
      cache_(host.cache, note_, loaders_->parallel_for(), std::bind_front(progress_, "", 0)) {}

Source DataAccess::open(const SourcePaths& paths) const {
  return open_source(paths, options_.format, false, cache_, {options_.encoding}, open_parquet_);
}

Source DataAccess::open(const SourcePaths& paths, const Schema& schema) const {
  return open_source(paths, options_.format, false, cache_, encoding_for(options_, schema),
                     open_parquet_);
}

Source DataAccess::open_once(const std::filesystem::path& path, const Schema& schema) const {
  std::optional<Format> format = options_.format;
  if (!format && Input(path).is_pipe() &&
      (is_table(schema.format) || schema.format == Format::libsvm)) {
    format = is_table(schema.format) ? Format::csv : schema.format;
  }
  return open_source({{path}}, format, true, cache_, encoding_for(options_, schema), open_parquet_);
}

Reading DataAccess::reading(const std::string& task, Note note) const {
  return {options_, cache_, loaders_->parallel_for(), std::move(note),
          std::bind_front(progress_, task)};
}

CacheKey DataAccess::key_for(const Source& source, const std::string& way) const {
  Job reading_only;
  reading_only.data = options_;
  DataOptions& data = reading_only.data;
  data.train = data.shards = data.validation = data.train_labels = data.train_weights =
      data.validation_labels = {};
  data.validation_fraction = 0;
  data.standardize.reset();
  data.augment = {};
  data.normalize = {};
  data.class_weight = ClassWeight::none;
  CacheKey key = key_of(source.files, fmt::format("{}\n{}", way, job_text(reading_only)));
  key.way = hash_text(hash_bytes(key.way.data(), key.way.size()));
  key.source = source.place;
  return key;
}

Dataset DataAccess::convert(const Source& source, const CacheKey& key, Purpose purpose,
                            const std::function<Inference(const Reading&)>& settle,
                            bool may_be_empty) const {
  const Reader& reader = reader_of(source.format);
  const Array* only = source.arrays.size() == 1 ? source.arrays.data() : nullptr;
  std::optional<Inference> inference;
  if (only != nullptr) {
    Dataset data{inference.emplace(settle(reading("", note_))).schema, {}};
    if (is_used_in_place(*only, data.schema)) {
      reader.read(source, data.schema, purpose, reading("", note_),
                  [&](const Examples& all) { data.examples = all; });
      return data;
    }
  }
  const Sections sections = cache_.get(key, [&](CacheWriter& writer) {
    Findings findings;
    const Note keep_note = [&](const Message& message) { findings.notes.push_back(message); };
    if (!inference) inference = settle(reading("Surveying " + source.name, keep_note));
    findings.schema = inference->schema;
    writer.expect(inference->bytes);
    ExamplesWriter out(writer, cache_);
    reader.read(source, findings.schema, purpose, reading("Converting " + source.name, keep_note),
                [&](const Examples& batch) {
                  out.append(batch, {0, batch.rows()});
                });
    if (out.rows() == 0 && !may_be_empty) reject("{} has no rows that can be used", source.name);
    out.finish();
    writer.add(wolfepack::encode(findings));
  });
  std::span<const ConstBuffer> rest(sections);
  const Examples examples = ExamplesWriter::take(rest);
  auto findings = decode<Findings>(as_text(sections.back()));
  std::ranges::for_each(findings.notes, note_);
  return {std::move(findings.schema), examples};
}

Dataset DataAccess::fit(const Source& source, const ModelNeeds& needs) const {
  return convert(source, key_for(source, way_of(needs)),
                 needs.labelled ? Purpose::train : Purpose::predict, [&](const Reading& survey) {
                   Inference inference = reader_of(source.format).infer(source, needs, survey);
                   inference.schema.averaged = needs.averaged;
                   inference.schema.rules = needs.rules;
                   return inference;
                 });
}

Examples DataAccess::encode(const Source& source, const Schema& schema, bool keep) const {
  check_compatible(source, schema);
  CacheKey key = key_for(source, wolfepack::encode(schema));
  key.keep = key.keep && keep;
  return convert(source, key, Purpose::score, [&](const Reading&) { return Inference{schema}; })
      .examples;
}

Examples DataAccess::encode_shard(const Source& source, const Schema& schema,
                                  Purpose purpose) const {
  check_compatible(source, schema);
  const std::string way =
      (purpose == Purpose::train ? "shard " : "held shard ") + wolfepack::encode(schema);
  const auto settle = [&](const Reading&) { return Inference{schema}; };
  return convert(source, key_for(source, way), purpose, settle, true).examples;
}

std::string DataAccess::remember(const Source& source, const std::string& way,
                                 const std::function<std::string(const Reading&)>& read) const {
  const Sections sections = cache_.get(key_for(source, way), [&](CacheWriter& writer) {
    std::vector<Message> notes;
    writer.add(read(reading("Surveying " + source.name,
                            [&](const Message& message) { notes.push_back(message); })));
    writer.add(wolfepack::encode(notes));
  });
  std::ranges::for_each(decode<std::vector<Message>>(as_text(sections.at(1))), note_);
  return std::string(as_text(sections.at(0)));
}

SplitOptions DataAccess::split_options(const Schema& schema, std::uint64_t seed) const {
  return {!options_.group.empty()  ? SplitBy::groups
          : !options_.time.empty() ? SplitBy::time
                                   : SplitBy::rows,
          schema.classes.size(), seed};
}

Holdout DataAccess::hold_out(const CacheKey& key, const Examples& all,
                             const std::function<void(CacheWriter&)>& write) const {
  const Sections sections = cache_.get(key, [&](CacheWriter& writer) {
    writer.expect(all.inputs.values.bytes() + all.sparse.values.bytes() +
                  all.sparse.indices.bytes());
    write(writer);
  });
  std::span<const ConstBuffer> rest(sections);
  return {ExamplesWriter::take(rest), ExamplesWriter::take(rest)};
}

Holdout DataAccess::split(const Source& source, const Dataset& data, std::uint64_t seed) const {
  const double fraction = options_.validation_fraction;
  const CacheKey key =
      key_for(source, fmt::format("{} {} {}", fraction, seed, wolfepack::encode(data.schema)));
  return hold_out(key, data.examples, [&](CacheWriter& writer) {
    write_split(data.examples, split_options(data.schema, seed), fraction, writer, cache_);
  });
}

Holdout DataAccess::fold(const Dataset& data, std::size_t fold, std::size_t folds,
                         std::uint64_t seed) const {
  return hold_out({"a fold", {}, {}, false}, data.examples, [&](CacheWriter& writer) {
    write_fold(data.examples, split_options(data.schema, seed), fold, folds, writer, cache_);
  });
}

void DataAccess::stream(const Source& source, const Schema& schema, const BatchSink& sink) const {
  check_compatible(source, schema);
  reader_of(source.format).read(source, schema, Purpose::predict, reading("", note_), sink);
}

std::uint64_t DataAccess::content_hash(std::initializer_list<ConstBuffer> buffers) const {
  Hasher all;
  for (const ConstBuffer& buffer : buffers) {
    const auto hashes = block_hashes(buffer.as_type(DType::u8), loaders_->parallel_for());
    all.add(hashes.data(), hashes.size() * sizeof hashes[0]);
  }
  return all.value();
}

}  // namespace wolfepack
