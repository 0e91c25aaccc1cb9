#include "training/resume.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "core/errors.hpp"
#include "job/file.hpp"
#include "job/settings.hpp"

namespace wolfepack {
namespace {

constexpr std::string_view kContentPrefix = "content.";
constexpr std::string_view kUnset = "unset";

std::optional<std::uint64_t> stage_of(std::string_view key) {
  constexpr std::string_view kPrefix = "stage.";
  if (!key.starts_with(kPrefix)) return std::nullopt;
  std::uint64_t stage = 0;
  std::from_chars(key.begin() + kPrefix.size(), key.end(), stage);
  return stage;
}

std::string value_of(const Settings& settings, const std::string& key) {
  const auto found = settings.find(key);
  return found == settings.end() ? std::string(kUnset) : found->second;
}

struct Change {
  std::string key;
  std::string was;
  std::string now;
};

std::vector<Change> changes_between(const Settings& before, const Settings& after) {
  std::set<std::string> keys;
  for (const Settings* settings : {&before, &after}) {
    for (const auto& [key, text] : *settings) keys.insert(key);
  }
  std::vector<Change> changes;
  for (const std::string& key : keys) {
    Change change{key, value_of(before, key), value_of(after, key)};
    // Saved jobs of format version 2 left out a list of one empty string.
    if (change.was == kUnset && change.now == R"([""])") continue;
    if (change.was != change.now) changes.push_back(std::move(change));
  }
  // The data comes first, since defaults that follow from it change with it.
  std::ranges::stable_partition(
      changes, [](const Change& change) { return change.key.starts_with(kContentPrefix); });
  return changes;
}

Text sentence_for(const Change& change) {
  std::string name = change.key;
  if (name.starts_with(kContentPrefix)) {
    name.replace(0, kContentPrefix.size(), "the ");
    std::ranges::replace(name, '_', ' ');
  }
  constexpr std::string_view kHash = " hash";
  return name.ends_with(kHash)
             ? name.substr(0, name.size() - kHash.size()) + " have changed"
             : say("{} was {} and is now {}", name == change.key ? job_key(name) : name, change.was,
                   change.now);
}

bool is_allowed(const std::string& key, const Job& job, const Progress& progress) {
  // Losses on two sets of rows cannot be compared.
  if (key == "content.validation_rows_hash") {
    return progress.best_parameters.empty() || progress.stage >= job.stages.size() ||
           job.stages[progress.stage].patience == 0;
  }
  // A stage that has not begun is free, and one that has ended is fixed.
  if (const auto stage = stage_of(key); stage && stage != progress.stage)
    return stage > progress.stage;
  const std::vector<Setting> settings = settings_of(job);
  const auto setting = std::ranges::find(settings, key, &Setting::key);
  return setting != settings.end() && setting->rule.may_change;
}

Settings settings_to_compare(Job job, const Settings& contents) {
  // Saved jobs of format versions 1 and 2 give it under every loss.
  if (job.model.loss != Loss::huber) job.model.huber_delta.reset();
  Settings settings;
  for (const Setting& setting : settings_of(job)) {
    if (!setting.text.empty()) settings[setting.key] = setting.text;
  }
  for (const auto& [key, content] : contents) settings[std::string(kContentPrefix) + key] = content;
  return settings;
}

void check_schedule_is_kept(const Job& saved, const Job& job, std::uint64_t stage) {
  if (stage >= std::min(saved.stages.size(), job.stages.size())) return;
  const StageOptions& was = saved.stages[stage];
  if (was.schedule == Schedule::constant || job.stages[stage].max_epochs <= was.max_epochs) return;
  reject(
      "cannot resume: the {} schedule falls to 0 at epoch {}, so raising {} would make the rate "
      "jump back up; leave it, and for more epochs add a stage with a learning_rate of its own",
      name_of(was.schedule), was.max_epochs, job_key(fmt::format("stage.{}.max_epochs", stage)));
}

}  // namespace

void check_resumable(const Job& job, const Settings& contents, const Checkpoint& checkpoint,
                     const Note& note) {
  // Parsing gives the saved job the default of any key that is newer than the checkpoint.
  const Job saved = parse_job(checkpoint.identity.job, "the checkpoint's job", {});
  check_schedule_is_kept(saved, job, checkpoint.progress.stage);
  Text allowed;
  const std::vector<Change> changes =
      changes_between(settings_to_compare(saved, checkpoint.identity.contents),
                      settings_to_compare(parse_job(job_text(job), "the job", {}), contents));
  for (const Change& change : changes) {
    if (!is_allowed(change.key, job, checkpoint.progress)) {
      // The same file, read in another way, is other data.
      const auto reading = std::ranges::find_if(changes, [&](const Change& other) {
        return other.key == "data.encoding" || other.key == "model.formula" ||
               (other.key.starts_with("data.") && !is_allowed(other.key, job, checkpoint.progress));
      });
      const bool is_content = change.key.starts_with(kContentPrefix);
      const bool is_read_otherwise = is_content && reading != changes.end();
      reject("cannot resume{}: {}{}; undo that, or pass {} to start again",
             is_content && !is_read_otherwise ? ", since the data has changed" : "",
             is_read_otherwise ? say("{}, and ", sentence_for(*reading)) : "", sentence_for(change),
             option::overwrite);
    }
    // For an added or removed stage, only its `optimizer` key is reported.
    const bool is_detail = stage_of(change.key) > checkpoint.progress.stage &&
                           !change.key.ends_with(".optimizer") &&
                           (change.was == kUnset || change.now == kUnset);
    if (!is_detail)
      allowed = say("{}{}{}", allowed, allowed.empty() ? "" : "; ", sentence_for(change));
  }
  if (!allowed.empty()) note(as_info("job_changed", "Since the checkpoint, {}", allowed));
  if (is_preconditioned(job) && !is_preconditioned(saved) && !checkpoint.setup.scaling.empty()) {
    note(as_note("no_covariance",
                 "The inputs' covariance is taken only at a run's start, so the new stage is "
                 "preconditioned by their variances alone"));
  }
}

}  // namespace wolfepack
