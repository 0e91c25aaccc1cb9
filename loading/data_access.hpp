#pragma once

#include "actors/loaders.hpp"
#include "data/reader.hpp"
#include "data/split.hpp"
#include "wolfepack/host_options.hpp"

namespace wolfepack {

struct Dataset {
  Schema schema;
  Examples examples;
};

struct Holdout {
  Examples train;
  Examples validation;
};

/// A schema, with what each source that is encoded by it would otherwise derive from it again. The
/// schema must outlive it.
struct IndexedSchema {
  explicit IndexedSchema(const Schema& own);

  const Schema& schema;
  std::string hash;
  /// Filled in by the first source that needs them.
  SchemaIndexes indexes;
};

/// Brings data into the form that networks take, through the loaders and the cache. Every function
/// throws InputError for data that is wrong.
class DataAccess {
 public:
  DataAccess(DataOptions options, const HostOptions& host, MapFile map = &File::map);

  const Cache& cache() const { return cache_; }
  const Note& note() const { return note_; }
  Source open(const SourcePaths& paths) const;
  /// For a trained model, whose encoding of text the files may share.
  Source open(const SourcePaths& paths, const Schema& schema) const;

  /// Infers the schema, and encodes the training data by it.
  Dataset fit(const Source& source, const ModelNeeds& needs) const;
  /// With labels. Unless `keep`, nothing stays in the cache.
  Examples encode(const Source& source, const Schema& schema, bool keep) const;
  /// Encodes one shard, which may have no rows, by the schema of them all.
  Examples encode_shard(const Source& source, IndexedSchema& by, Purpose purpose) const;
  /// What `read` makes of the source. The cache keeps it, and its notes, for each `way`.
  std::string remember(const Source& source, const std::string& way,
                       const std::function<std::string(const Reading&)>& read) const;
  /// Holds out data.validation_fraction of the source's rows.
  Holdout split(const Source& source, const IndexedSchema& by, const Examples& all,
                std::uint64_t seed) const;
  Holdout split(const Source& source, const Dataset& data, std::uint64_t seed) const {
    return split(source, IndexedSchema(data.schema), data.examples, seed);
  }
  /// Holds out one of `folds` parts, in a copy that lasts as long as its buffers.
  Holdout fold(const Dataset& data, std::size_t fold, std::size_t folds, std::uint64_t seed) const;

  /// Opens data for prediction, which reads a pipe as it comes.
  Source open_once(const std::filesystem::path& path, const Schema& schema) const;
  void stream(const Source& source, const Schema& schema, const BatchSink& sink) const;

  /// A hash of the values, whatever file they came from.
  std::uint64_t content_hash(std::initializer_list<ConstBuffer> buffers) const;

 private:
  Reading reading(const std::string& task, Note note) const;
  CacheKey key_for(const Source& source, const std::string& way) const;
  /// For an entry that follows from a schema.
  CacheKey key_for(const Source& source, const std::string& way, const IndexedSchema& by) const;
  /// The entry keeps the notes that `write` makes, and they are told each time that it is used.
  Sections get_with_notes(const CacheKey& key,
                          const std::function<void(CacheWriter&, const Note&)>& write) const;
  /// Empty unless the source is an array that needs no conversion.
  std::optional<Examples> in_place(const Source& source, const Schema& schema,
                                   Purpose purpose) const;
  /// Returns the count of rows.
  std::uint64_t convert(const Source& source, const Schema& schema, Purpose purpose,
                        const Reading& reading, CacheWriter& writer) const;

  SplitOptions split_options(const Schema& schema, std::uint64_t seed) const;
  Holdout hold_out(const CacheKey& key, const Examples& all,
                   const std::function<void(CacheWriter&)>& write) const;

  DataOptions options_;
  OpenParquet open_parquet_;
  Note note_;
  std::function<void(const std::string&, double)> progress_;
  std::unique_ptr<Loaders> loaders_ = std::make_unique<Loaders>();
  Cache cache_;
};

/// Under a loss of residuals an offset may as well come off the labels. That is done in double, and
/// lets the labels be centred.
Examples as_fitted(Examples rows, Loss loss, const Cache& cache);

}  // namespace wolfepack
