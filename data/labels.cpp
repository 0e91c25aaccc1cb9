#include "data/labels.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/errors.hpp"
#include "data/numbers.hpp"

namespace wolfepack {
namespace {

void check_class_count(std::size_t count, const std::string& only, const std::string& name) {
  if (count > kMostClasses) {
    reject(
        "{} has over {} different labels, too many for classes; for regression, set model.loss = "
        "\"squared\"",
        name, grouped(kMostClasses));
  }
  if (count < 2)
    reject("every label in {} is {}, but a classifier needs two classes or more", name,
           printable(only));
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

Message NumericLabels::explain_choice(bool classes, bool single) const {
  const auto loss = std::bind_front(job_key, "model.loss");
  const bool may_be_counts = all_whole_ && !different_.empty() && *different_.begin() >= 0;
  const Text for_counts = may_be_counts ? say(", or for counts {}", loss("poisson")) : "";
  if (classes) {
    return {different_.size() > 2 ? Severity::note : Severity::info, "chosen_loss",
            say("The labels are whole numbers, so they are classes; for regression, pass {}{}",
                loss("squared"), for_counts)};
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

void NumericLabels::settle(Schema& schema, std::optional<Loss> loss, std::size_t most_classes,
                           const std::string& name, const Note& note) const {
  const bool single = schema.labels.size() == 1;
  const bool classes = single && all_whole_ && different_.size() <= most_classes;
  schema.loss = loss.value_or(classes ? Loss::cross_entropy : Loss::squared);
  if (!loss) note(explain_choice(classes, single));
  if (!is_for_classes(schema.loss)) return;
  if (!single) {
    reject(
        "{} has {} values per row, but classes need one label per row; for one-hot rows, save "
        "their argmax, and if a row may have several classes, pass {}",
        name, schema.labels.size(), job_key("model.loss", "multilabel"));
  }
  for (const double label : different_) {
    if (std::abs(label) >= 0x1p53) {
      reject(
          "the label {} in {} is too large to tell from its neighbours; number the classes from 0",
          label, name);
    }
    schema.classes.push_back(fmt::format("{}", label));
  }
  check_class_count(different_.size(), schema.classes.at(0), name);
}

void settle_named_labels(Schema& schema, std::vector<std::string> names, std::optional<Loss> loss,
                         const std::string& name, const Note& note) {
  schema.loss = loss.value_or(Loss::cross_entropy);
  if (!is_for_classes(schema.loss) || schema.labels.size() > 1) {
    reject("the labels in {} are names, such as '{}', but {} numbers", name, printable(names.at(0)),
           schema.labels.size() > 1 ? "several targets must be"
                                    : fmt::format("the {} loss needs", name_of(*loss)));
  }
  if (!loss) note(as_info("chosen_loss", "The labels are names, so they are classes"));
  check_class_count(names.size(), names.at(0), name);
  std::ranges::sort(names);
  if (are_numbers(names))
    std::ranges::sort(names, {}, [](const std::string& text) { return parse_number(text); });
  schema.classes = std::move(names);
}

LabelEncoder::LabelEncoder(const Schema& schema) : loss_(schema.loss) {
  const bool numbers = are_numbers(schema.classes);
  for (std::size_t i = 0; i < schema.classes.size(); ++i) {
    (numbers ? by_number_[*parse_number(schema.classes[i])] : by_name_[schema.classes[i]]) =
        static_cast<double>(i);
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
  // Turns -0 into 0.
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
  if (const std::string_view rule = descriptor_of(loss_).label_rule; !rule.empty())
    return fmt::format("but the {} loss takes {}", name_of(loss_), rule);
  if (!is_for_classes(loss_)) return "but the model predicts numbers";
  return fmt::format("which is not one of the {} in the training data",
                     counted(by_number_.size() + by_name_.size(), "class"));
}

}  // namespace wolfepack
