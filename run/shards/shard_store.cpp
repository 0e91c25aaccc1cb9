#include "run/shards/shard_store.hpp"

#include <unistd.h>

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "data/frame/frame_source.hpp"
#include "data/weights.hpp"
#include "run/job_checks.hpp"
#include "run/problem.hpp"
#include "run/shards/question_fields.hpp"
#include "run/shards/shard_list.hpp"

namespace wolfepack {

class ShardStore::Visit {
 public:
  Visit(ShardStore& store, std::uint64_t index, const ShardReading& reading,
        const CancelFlag& cancel)
      : store_(store),
        job_(store.job_),
        index_(index),
        name_(store.names_.at(index)),
        shard_(store.shards_[index]),
        reading_(reading),
        access_(job_.data, quiet_host(cancel)) {}

  std::vector<Message> take_notes() { return std::exchange(notes_, {}); }

  /// The shard, brought up to date with the reading.
  Shard load() {
    const std::scoped_lock guard(store_.mutex_);
    const std::string schema = encode(reading_.schema);
    if (const std::uint64_t hash = hash_bytes(schema.data(), schema.size());
        hash != shard_.schema) {
      convert();
      shard_.schema = hash;
    }
    if (!reading_.hashes.empty() && reading_.hashes.at(index_) != shard_.contents.hash())
      fail("its copy of {} differs from the one that the run began with", name_);
    std::string terms = encode(reading_.class_totals) + encode(reading_.architecture);
    if (terms != shard_.terms) {
      prepare();
      shard_.terms = std::move(terms);
    }
    return shard_;
  }

  std::string answer(const AskHead& /*ask*/) {
    const std::scoped_lock guard(store_.mutex_);
    if (is_empty()) return encode(AskHead::Answer());
    const Source& own = source();
    if (!is_table(own.format) && own.format != Format::libsvm)
      reject("{} is {}, but data.shards takes tables and LIBSVM files", name_, name_of(own.format));
    check_keys_suit(own, job_);
    return remember("head", [&](const Reading& reading) {
      return encode(std::optional(AskHead::Head{
          own.format, is_table(own.format) ? head_of(own, needs(), reading) : TableHead{}}));
    });
  }

  std::string answer(const AskTableSurvey& ask) {
    const std::scoped_lock guard(store_.mutex_);
    if (is_empty()) return encode(TableSurvey());
    const Source& own = source_like_first();
    return remember(encode(ask), [&](const Reading& reading) {
      return encode(survey_tables(own, ask.head, needs(), reading));
    });
  }

  std::string answer(const AskSvmSurvey& /*ask*/) {
    const std::scoped_lock guard(store_.mutex_);
    if (is_empty()) return encode(SvmSurvey());
    const Source& own = source_like_first();
    return remember("libsvm", [&](const Reading& reading) {
      return encode(survey_libsvm(own, needs(), reading));
    });
  }

  std::string answer(const AskContents& /*ask*/) {
    const Shard shard = load();
    notes_ = shard.notes;
    return encode(shard.contents);
  }

  std::string answer(const AskTally& ask) {
    const Examples some = rows(ask.split);
    return encode(some.rows() > 0 ? tally_rows(ask.tally, some) : AskTally::Answer());
  }

  std::string answer(const AskFacts& /*ask*/) { return encode(RowFacts(*load().prepared)); }

  std::string answer(const AskScores& ask) {
    const Examples some = rows(Split::validation);
    AskScores::Answer totals;
    if (some.rows() > 0) totals = score_totals(Predictor(ask.model), some, ask.bases);
    std::ranges::for_each(totals, &ScoreTotals::shorten);
    return encode(totals);
  }

  std::string answer(const AskOutputs& ask) {
    const Examples some = rows(ask.split);
    const std::uint64_t count = std::llround(ask.share * static_cast<double>(some.rows()));
    return encode(count > 0 ? sample_outputs(ask.model, some, count) : SampledOutputs());
  }

 private:
  HostOptions quiet_host(const CancelFlag& cancel) {
    HostOptions host = store_.host_;
    host.on_note = [this](const Message& message) { notes_.push_back(message); };
    host.interrupted = [&cancel, asked = host.interrupted] { return cancel || (asked && asked()); };
    return host;
  }

  /// Programs that write a file for each part leave an empty one for a part with no rows.
  bool is_empty() const {
    std::error_code ignored;
    return std::filesystem::is_regular_file(name_, ignored) &&
           std::filesystem::is_empty(name_, ignored);
  }

  /// A stream that an earlier visit left half read is opened afresh.
  const Source& source() {
    const auto is_spent = [](const Input& input) { return input.frame && input.frame->is_spent(); };
    if (shard_.source && std::ranges::none_of(shard_.source->files, is_spent))
      return *shard_.source;
    std::error_code ignored;
    if (std::filesystem::is_directory(name_, ignored))
      reject("{0} is a folder, but each shard is a file; name them by a pattern such as {0}/*.csv",
             name_);
    const auto given = store_.frames_.find(name_);
    return shard_.source.emplace(given != store_.frames_.end() ? source_of(given->second.frame)
                                                               : access_.open({{name_}}));
  }

  const Source& source_like_first() {
    if (source().format == reading_.format) return source();
    reject("{} is {}, but {} is {}; one data set has one format", store_.names_[0],
           name_of(reading_.format), name_, name_of(source().format));
  }

  ModelNeeds needs() const { return needs_of(job_, reading_.rules, 0); }

  std::string remember(const std::string& ask,
                       const std::function<std::string(const Reading&)>& read) {
    return access_.remember(source(), encode(reading_.rules) + encode(needs().loss) + ask, read);
  }

  AskContents::Part part_of(const Examples& some) const {
    return {some.rows(),
            access_.content_hash({some.inputs.values, some.sparse.starts, some.sparse.indices,
                                  some.sparse.values, some.targets.values, some.weights.values,
                                  some.offsets.values}),
            !some.weights.empty()};
  }

  void convert() {
    if (is_empty()) {
      shard_ = {};
      return;
    }
    const Source own = source();
    shard_ = {};
    const bool is_held_out = index_ >= job_.data.shards.size();
    const Examples all =
        access_.encode_shard(own, reading_.schema, is_held_out ? Purpose::score : Purpose::train);
    shard_.rows = is_held_out ? Holdout{{}, all} : Holdout{all, {}};
    if (job_.data.validation_fraction > 0 && all.rows() > 0)
      shard_.rows = access_.split(own, {reading_.schema, all}, random_bits(job_.seed, index_));
    shard_.contents = {part_of(shard_.rows.train), part_of(shard_.rows.validation)};
    shard_.notes = take_notes();
  }

  void prepare() {
    shard_.weighted = shard_.rows;
    Examples& train = shard_.weighted.train;
    if (!reading_.class_totals.empty() && train.rows() > 0)
      train.weights =
          balance_classes(train.weights, train.targets, reading_.class_totals, access_.cache());
    if (!reading_.architecture) return;
    const Loss loss = reading_.architecture->loss;
    shard_.prepared = std::make_shared<ShardRows>(
        *reading_.architecture, as_fitted(train, loss, access_.cache()),
        as_fitted(shard_.weighted.validation, loss, access_.cache()), reading_.numbers);
  }

  Examples rows(Split split) {
    const Shard shard = load();
    if (split == Split::train_without_outliers) return shard.prepared->of(split);
    return split == Split::train ? shard.weighted.train : shard.weighted.validation;
  }

  ShardStore& store_;
  const Job& job_;
  std::uint64_t index_;
  const std::string& name_;
  Shard& shard_;
  const ShardReading& reading_;
  std::vector<Message> notes_;
  DataAccess access_;
};

ShardStore::ShardStore(Job job, const HostOptions& host, std::map<std::string, ShardFrame> frames)
    : job_(std::move(job)),
      names_(shard_names(job_.data)),
      host_(host),
      frames_(std::move(frames)),
      shards_(names_.size()) {}

std::vector<ShardAccess> ShardStore::access() const {
  const std::scoped_lock guard(mutex_);
  std::vector<ShardAccess> all;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    const auto given = frames_.find(names_[i]);
    const bool is_given = given != frames_.end();
    if (shards_[i].source || shards_[i].schema || (is_given && given->second.is_near)) {
      all.push_back(ShardAccess::warm);
    } else {
      all.push_back(is_given || ::access(names_[i].c_str(), R_OK) == 0 ? ShardAccess::readable
                                                                       : ShardAccess::none);
    }
  }
  return all;
}

std::optional<Reply> ShardStore::answer(std::uint64_t shard, const Question& question,
                                        const CancelFlag& cancel) try {
  if (!question.shards.contains({shard, shard + 1})) return Reply{};
  Visit visit(*this, shard, question.reading, cancel);
  std::string bytes = std::visit([&](const auto& ask) { return visit.answer(ask); }, question.ask);
  return Reply{std::move(bytes), visit.take_notes()};
} catch (const Interrupted&) {
  return std::nullopt;
}

ShardSource ShardStore::source(ShardReading reading) {
  return [this, reading = std::move(reading)](
             std::uint64_t shard, const CancelFlag& cancel) -> std::shared_ptr<const ShardRows> {
    try {
      return Visit(*this, shard, reading, cancel).load().prepared;
    } catch (const Interrupted&) {
      return nullptr;
    } catch (const InputError& error) {
      // Another host has read it, so this one is at fault and the run can go on.
      fail("{}", error.text());
    }
  };
}

}  // namespace wolfepack
