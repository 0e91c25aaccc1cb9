#include "nodes/recipe.hpp"

#include <algorithm>

#include "core/hash.hpp"
#include "data/input.hpp"
#include "job/file.hpp"
#include "job/settings.hpp"
#include "module/module_batches.hpp"
#include "serialization/model_fields.hpp"

namespace wolfepack {
namespace fs = std::filesystem;
namespace {

struct NetworkRecipe {
  Architecture architecture;
  FitOptions options;
  Examples train;
  Examples validation;

  auto members() { return std::tie(architecture, options, train, validation); }
};

struct ModuleRecipe {
  ModuleShape shape;
  std::string description;

  auto members() {
    return std::tie(shape.precision, shape.state_bytes, shape.frozen_bytes, shape.gradient_bytes,
                    shape.rows, shape.validation_rows, description);
  }
};

struct Recipe {
  std::string job;
  /// A NetworkRecipe, without its buffers. Empty for an objective of the user's own.
  std::string network;
  /// Set for an objective of the user's own.
  std::optional<UserTerms> user;
  /// In place of `network`, if the rows lie in shards.
  std::string shards = {};
  std::optional<Probe> probe = std::nullopt;
  std::optional<ModuleRecipe> module = std::nullopt;

  auto members() { return std::tie(job, network, user, shards, probe, module); }
};

/// A blob is known by its content. All of a job's count as one source, so that they replace those
/// that were fetched before the trainer's files changed.
std::vector<CacheKey> keys_of(const std::vector<Blob>& blobs, const Job& job) {
  std::string source = "a trainer's data";
  if (!job.data.train.empty()) source += " from " + job.data.train[0].string();
  std::vector<CacheKey> keys;
  for (const Blob& blob : blobs) {
    keys.push_back(
        {source, fmt::format("{} {} {}", hash_text(blob.hash), blob.size, name_of(blob.type))});
  }
  return keys;
}

class Gatherer {
 public:
  Gatherer(const std::vector<Blob>& wanted, const Job& job, const TrainerLine& trainer,
           const Note& note)
      : wanted_(wanted),
        keys_(keys_of(wanted, job)),
        trainer_(trainer),
        note_(note),
        found_(wanted.size()) {}

  std::uint64_t missing_bytes() const {
    std::uint64_t bytes = 0;
    for (std::size_t i = 0; i < wanted_.size(); ++i) bytes += lacks(i) ? wanted_[i].bytes() : 0;
    return bytes;
  }

  void look_in(const Cache& cache) {
    cache.keep_only(keys_);
    for (std::size_t i = 0; i < wanted_.size(); ++i) {
      if (const auto sections = cache.find(keys_[i])) found_[i] = sections->at(0);
    }
  }

  void try_own_copy(const Job& job, const fs::path& cache) {
    std::error_code ignored;
    if (job.data.train.empty() || Input(job.data.train[0]).is_pipe() ||
        !fs::exists(job.data.train[0], ignored))
      return;
    Text complaint = "it differs from the trainer's";
    try {
      HostOptions quiet;
      quiet.cache = cache;
      const Problem own = load_problem(job, quiet);
      for (const ConstBuffer& buffer : network_recipe(*own.objective, own.job).buffers) {
        const Blob blob = Blob::of(buffer);
        for (std::size_t i = 0; i < wanted_.size(); ++i) {
          if (wanted_[i] == blob) found_[i] = buffer;
        }
      }
    } catch (const Error& error) {
      complaint = error.text();
    }
    if (missing_bytes() == 0)
      return note_(as_info("node_data", "Data: this host's own copy matches the trainer's"));
    const Text sentence = say("the data at {} on this node is refused, since {}",
                              job.data.train[0].string(), complaint);
    note_(as_warning("node_data_differs", "{}", sentence));
    trainer_.remark(as_info("node_data_differs", "{}; it fetches the trainer's", sentence));
  }

  void fetch_into(const Cache& cache) {
    note_(as_info("node_data", "Data: fetching {} from the trainer into {}",
                  byte_count(missing_bytes()), cache.folder().string()));
    for (std::size_t i = 0; i < wanted_.size(); ++i) {
      if (!lacks(i)) continue;
      const auto fetch = [&](CacheWriter& writer) { fetch_blob(i, writer); };
      found_[i] = cache.get(keys_[i], fetch).at(0);
    }
  }

  const std::vector<ConstBuffer>& found() const { return found_; }

 private:
  bool lacks(std::size_t i) const { return found_[i].size != wanted_[i].size; }

  void fetch_blob(std::size_t i, CacheWriter& writer) const {
    const Blob& blob = wanted_[i];
    const std::size_t section = writer.add(blob.type, blob.size);
    Hasher hasher;
    std::uint64_t written = 0;
    trainer_.fetch(i, [&](const void* data, std::size_t bytes) {
      const ConstSpan values{static_cast<const std::byte*>(data), bytes / size_of(blob.type),
                             blob.type, Device{}};
      hasher.add(data, bytes);
      writer.write(section, std::exchange(written, written + values.size), values);
    });
    if (hasher.value() != blob.hash) fail("the trainer's data does not match its own hash");
  }

  const std::vector<Blob>& wanted_;
  std::vector<CacheKey> keys_;
  const TrainerLine& trainer_;
  const Note& note_;
  std::vector<ConstBuffer> found_;
};

std::vector<ConstBuffer> gather(const Welcome& welcome, const Job& job, const TrainerLine& trainer,
                                const fs::path& folder, const Note& note) {
  const Cache cache(folder, note);
  Gatherer gatherer(welcome.blobs, job, trainer, note);
  gatherer.look_in(cache);
  if (gatherer.missing_bytes() == 0) note(as_info("node_data", "Data: found in the cache"));
  if (gatherer.missing_bytes() > 0) gatherer.try_own_copy(job, folder);
  if (gatherer.missing_bytes() > 0) gatherer.fetch_into(cache);
  return gatherer.found();
}

PreparedNode module_node(const ModuleRecipe& recipe, const Job& job, ModuleReplica* own) {
  if (own == nullptr)
    reject("the run trains a PyTorch module, so its nodes must call wolfepack.torch.fit with {}",
           option::join);
  if (const std::string difference = own->difference_from(recipe.description); !difference.empty())
    reject("this host does not match the run: {}", difference);
  return {std::make_shared<ModuleBatches>(recipe.shape, job, own), {}, {own->kernel_path()}};
}

}  // namespace

std::string describe(const UserTerms& terms) {
  return fmt::format(
      "'{}' of {} in {} over {}{}{}", printable(terms.id), counted(terms.parameters, "parameter"),
      name_of(terms.type), counted(terms.rows, "row"),
      terms.residuals_per_row > 0 ? " of " + counted(terms.residuals_per_row, "residual") : "",
      terms.has_derivatives() ? "" : " with no derivatives");
}

SplitArchive user_recipe(const UserTerms& terms, const std::optional<Probe>& probe,
                         const Job& job) {
  return {encode(Recipe{job_text(job), {}, terms, {}, probe}), {}};
}

SplitArchive module_recipe(const ModuleShape& shape, const std::string& description,
                           const Job& job) {
  return {encode(Recipe{job_text(job), {}, std::nullopt, {}, {}, ModuleRecipe{shape, description}}),
          {}};
}

SplitArchive shard_recipe(std::string shards, const Job& job) {
  return {encode(Recipe{job_text(job), {}, std::nullopt, std::move(shards)}), {}};
}

SplitArchive network_recipe(const NetworkObjective& objective, const Job& job) {
  SplitArchive network = encode_split(
      NetworkRecipe{objective.network().architecture(), objective.options(),
                    objective.examples(Split::train), objective.examples(Split::validation)});
  return {encode(Recipe{job_text(job), network.text, std::nullopt}), network.buffers};
}

std::pair<Job, PreparedNode> follow_recipe(const Welcome& welcome, const Terms& terms,
                                           const TrainerLine& trainer, const fs::path& cache,
                                           const Note& note, const OwnObjective& own,
                                           ShardFollower& shards) {
  const auto recipe = decode<Recipe>(welcome.recipe);
  const Job job = parse_job(recipe.job, "the trainer's job", {});
  if (recipe.module) return {job, module_node(*recipe.module, job, own.module)};
  if (own.module != nullptr) reject("the run trains no PyTorch module, but this node has one");
  if (const auto& user = recipe.user) {
    if (!own.function)
      reject("the run minimises the objective {}, so its nodes must be programs that have it",
             describe(*user));
    const UserFunction function = own.function(*user);
    PreparedNode node{make_user_objective({*user, function})};
    if (recipe.probe) node.fingerprint = fingerprint_of(function, *user, *recipe.probe);
    return {job, node};
  }
  if (own.function) reject("the run trains a network, but this node has an objective of its own");
  if (!recipe.shards.empty()) {
    PreparedNode node;
    shards.follow(recipe.shards, trainer, node);
    return {job, node};
  }
  if (terms.share_memory) note(as_info("node_data", "Data: sharing the trainer's memory"));
  const auto network = decode<NetworkRecipe>(
      SplitArchive{recipe.network,
                   terms.share_memory ? terms.blobs : gather(welcome, job, trainer, cache, note)});
  return {job,
          {make_model_objective(network.architecture, network.train, network.validation,
                                network.options)}};
}

}  // namespace wolfepack
