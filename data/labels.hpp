#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/text.hpp"
#include "data/schema.hpp"

namespace wolfepack {

/// More different labels than this are measurements, not classes.
inline constexpr std::size_t kMostClasses = 100'000;

/// What is known of a data set's labels besides their values.
struct LabelFacts {
  /// What messages call them.
  std::string name;
  /// Empty if the classes were declared, so that it does not matter how often each occurs.
  std::optional<std::uint64_t> rows;
  std::optional<Loss> loss;
  /// With no `loss`, whole numbers are classes only if at most this many differ.
  std::size_t most_classes = SIZE_MAX;
};

/// What some numeric labels are like.
class NumericLabels {
 public:
  void add(double label);
  void add(const NumericLabels& other);

  /// Whether they are classes, if each row has one.
  bool are_classes(const LabelFacts& facts, ReadingRules rules) const;
  /// Sets the schema's loss, and its classes if it has any. It needs the schema's labels and rules.
  void settle(Schema& schema, const LabelFacts& facts, const Note& note) const;

  friend void fields(auto& archive, NumericLabels& labels) {
    std::vector<double> different(labels.different_.begin(), labels.different_.end());
    archive(different, labels.small_seen_, labels.all_whole_);
    if (labels.different_.empty()) labels.different_.insert(different.begin(), different.end());
  }

 private:
  bool hardly_repeat(std::uint64_t rows) const;
  Message explain_choice(const Schema& schema, const LabelFacts& facts) const;

  /// It stops growing once there are too many for classes.
  std::set<double> different_;
  /// A bit for each of 0 to 63 that is in the set, which saves searching it for the usual labels.
  std::uint64_t small_seen_ = 0;
  bool all_whole_ = true;
};

/// As NumericLabels::settle(), for the different labels of a set that holds text.
void settle_named_labels(Schema& schema, std::vector<std::string> names, const LabelFacts& facts,
                         const Note& note);

/// Turns labels into targets. Where it cannot, complaint() says why.
class LabelEncoder {
 public:
  explicit LabelEncoder(const Schema& schema);

  bool takes_numbers() const { return by_name_.empty(); }
  std::optional<double> encode(double label) const;
  std::optional<double> encode(std::string_view label) const;
  /// Completes "X has the label Y, ".
  std::string complaint() const;

 private:
  Loss loss_;
  /// Whether the classes are 0, 1, 2 and so on, and so need no search.
  bool are_indices_ = false;
  std::map<double, double> by_number_;
  std::map<std::string, double, std::less<>> by_name_;
};

}  // namespace wolfepack
