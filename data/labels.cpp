#include "data/labels.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/errors.hpp"
#include "data/numbers.hpp"

namespace wolfepack {
namespace {

void check_class_count(const Schema& schema, const LabelFacts& facts) {
  const std::size_t count = schema.classes.size();
  const std::string& name = facts.name;
  if (count > kMostClasses) {
    reject(
        "{} has over {} different labels, too many for classes; for regression, set model.loss = "
        "\"squared\"",
        name, grouped(kMostClasses));
  }
  if (count < 2)
    reject("every label in {} is {}, but a classifier needs two classes or more", name,
           printable(schema.classes.at(0)));
  // These are the bounds at which scikit-learn warns of the same.
  if (schema.rules >= ReadingRules::third && facts.rows && count > 20 && 2 * count > *facts.rows) {
    reject(
        "{} has {} in {}, so it holds ids or measurements, not classes; name another label, or for "
        "regression pass {}",
        name, counted(count, "different label"), counted(*facts.rows, "row"),
        job_key("model.loss", "squared"));
  }
}

bool are_numbers(const std::vector<std::string>& names) {
  std::set<double> seen;
  return std::ranges::all_of(names, [&](const std::string& name) {
    const auto number = parse_number(name);
    return number && seen.insert(*number).second;
  });
}

}  // namespace

void NumericLabels::add(double label) {
  const bool whole = label == std::floor(label);
  all_whole_ = all_whole_ && whole;
  if (whole && label >= 0 && label < 64) {
    const std::uint64_t bit = std::uint64_t{1} << static_cast<unsigned>(label);
    if ((std::exchange(small_seen_, small_seen_ | bit) & bit) != 0) return;
  }
  if (different_.size() <= kMostClasses) different_.insert(label + 0.0);  // -0 and 0 are one class.
}

void NumericLabels::add(const NumericLabels& other) {
  all_whole_ = all_whole_ && other.all_whole_;
  for (const double label : other.different_) add(label);
}

/// Labels that number their classes from 0 or 1 need only two rows to each on average. Others need
/// up to ten, since ages, prices and scores repeat by chance: scikit-learn's diabetes data has 214
/// different ones in 442 rows.
bool NumericLabels::hardly_repeat(std::uint64_t rows) const {
  const std::size_t count = different_.size();
  if (count <= 3) return false;
  const double least = *different_.begin();
  const bool are_numbered =
      (least == 0 || least == 1) && *different_.rbegin() - least + 1 == static_cast<double>(count);
  return count > kMostClasses ||
         rows < count * (are_numbered ? 2 : std::min<std::size_t>(count, 10));
}

bool NumericLabels::are_classes(const LabelFacts& facts, ReadingRules rules) const {
  if (facts.loss) return is_for_classes(*facts.loss);
  return all_whole_ && different_.size() <= facts.most_classes &&
         (rules < ReadingRules::third || !facts.rows || !hardly_repeat(*facts.rows));
}

Message NumericLabels::explain_choice(const Schema& schema, const LabelFacts& facts) const {
  const bool single = schema.labels.size() == 1;
  const auto loss = std::bind_front(job_key, "model.loss");
  const bool may_be_counts = all_whole_ && !different_.empty() && *different_.begin() >= 0;
  const Text for_counts = may_be_counts ? say(", or for counts {}", loss("poisson")) : "";
  if (is_for_classes(schema.loss)) {
    return {different_.size() > 2 ? Severity::note : Severity::info, "chosen_loss",
            say("The labels are whole numbers, so they are classes; for regression, pass {}{}",
                loss("squared"), for_counts)};
  }
  if (single && all_whole_ && different_.size() <= facts.most_classes) {
    return as_note("chosen_loss",
                   "The labels are whole numbers that hardly repeat, so this is regression; for "
                   "classes, pass {}{}",
                   loss("cross_entropy"), for_counts);
  }
  if (single) {
    return as_info("chosen_loss",
                   "The labels are measurements, so this is regression; for classes, pass {}{}",
                   loss("cross_entropy"), for_counts);
  }
  if (different_ != std::set{0.0, 1.0})
    return as_info("chosen_loss", "There are several labels to a row, so this is regression");
  return as_note("chosen_loss",
                 "There are several labels to a row, so this is regression; for labels that are "
                 "each 0 or 1, pass {}",
                 loss("multilabel"));
}

void NumericLabels::settle(Schema& schema, const LabelFacts& facts, const Note& note) const {
  const std::string& name = facts.name;
  const bool single = schema.labels.size() == 1;
  schema.loss = facts.loss.value_or(single && are_classes(facts, schema.rules) ? Loss::cross_entropy
                                                                               : Loss::squared);
  if (!facts.loss) note(explain_choice(schema, facts));
  if (!is_for_classes(schema.loss)) return;
  if (!single) {
    reject(
        "{} has {} values per row, but classes need one label per row; for one-hot rows, save "
        "their argmax, and if a row may have several classes, pass {}",
        name, schema.labels.size(), job_key("model.loss", "multilabel"));
  }
  if (schema.rules >= ReadingRules::third && !all_whole_ && *different_.begin() >= 0 &&
      *different_.rbegin() <= 1) {
    reject(
        "{} holds proportions, which the {} loss does not take; pass {}, or if each value is a "
        "class, number them or name the column in data.categorical",
        name, name_of(schema.loss), job_key("model.loss", "squared"));
  }
  for (const double label : different_) {
    if (std::abs(label) >= 0x1p53) {
      reject(
          "the label {} in {} is too large to tell from its neighbours; number the classes from 0",
          label, name);
    }
    schema.classes.push_back(fmt::format("{}", label));
  }
  check_class_count(schema, facts);
}

void settle_named_labels(Schema& schema, std::vector<std::string> names, const LabelFacts& facts,
                         const Note& note) {
  const std::string& name = facts.name;
  const std::optional<Loss> loss = facts.loss;
  schema.loss = loss.value_or(Loss::cross_entropy);
  if (descriptor_of(schema.loss).takes_shares && schema.labels.size() == 1 && names.size() > 2) {
    reject("the labels in {} are {} names, but the {} loss tells only two apart", name,
           grouped(names.size()), name_of(schema.loss));
  }
  if (!is_for_classes(schema.loss) || schema.labels.size() > 1) {
    reject("the labels in {} are names, such as '{}', but {} numbers", name, printable(names.at(0)),
           schema.labels.size() > 1 ? "several targets must be"
                                    : fmt::format("the {} loss needs", name_of(*loss)));
  }
  if (!loss) note(as_info("chosen_loss", "The labels are names, so they are classes"));
  std::ranges::sort(names);
  if (are_numbers(names))
    std::ranges::sort(names, {}, [](const std::string& text) { return parse_number(text); });
  schema.classes = std::move(names);
  check_class_count(schema, facts);
}

LabelEncoder::LabelEncoder(const Schema& schema) : loss_(schema.loss) {
  // A double would take a long id for its neighbour.
  const auto is_long = [&](const std::string& name) {
    return schema.rules >= ReadingRules::third && std::abs(*parse_number(name)) >= 0x1p53;
  };
  const std::vector<std::string>& names = schema.label_names();
  const bool numbers =
      schema.outcomes.empty() && are_numbers(names) && std::ranges::none_of(names, is_long);
  for (std::size_t i = 0; i < names.size(); ++i) {
    (numbers ? by_number_[*parse_number(names[i])] : by_name_[names[i]]) = static_cast<double>(i);
  }
  are_indices_ = numbers && std::ranges::all_of(by_number_, [](const auto& each) {
                   return each.first == each.second;
                 });
}

std::optional<double> LabelEncoder::encode(double label) const {
  // Classes numbered from 0 are the usual case, and need no search.
  if (are_indices_ && label >= 0 && label < static_cast<double>(by_number_.size()) &&
      label == static_cast<double>(static_cast<std::int64_t>(label)))
    return label + 0.0;
  if (!is_for_classes(loss_))
    return descriptor_of(loss_).takes_label(label) ? std::optional(label) : std::nullopt;
  if (!takes_numbers()) return encode(fmt::format("{}", label));
  const auto found = by_number_.find(label);
  return found == by_number_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<double> LabelEncoder::encode(std::string_view label) const {
  if (takes_numbers()) {
    const auto number = parse_number(label);
    return number ? encode(*number) : std::nullopt;
  }
  const auto found = by_name_.find(label);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::string LabelEncoder::complaint() const {
  if (const std::string_view rule = descriptor_of(loss_).label_rule;
      !rule.empty() && takes_numbers())
    return fmt::format("but the {} loss takes {}", name_of(loss_), rule);
  if (!is_for_classes(loss_) && takes_numbers()) return "but the model predicts numbers";
  return fmt::format("which is not one of the {} in the training data",
                     counted(by_number_.size() + by_name_.size(), "class"));
}

}  // namespace wolfepack
