#include "optim/history.hpp"

#include <array>
#include <cmath>

namespace wolfepack {

void History::update(Move move, const ConstBuffer& gradient, double least_curvature) {
  const std::array<ConstSpan, 2> right = {move.y, gradient};
  pairs_.push_back({std::move(move.s), std::move(move.y), 0, 0, {}, {}});
  std::vector<ConstSpan> left;
  for (const Pair& pair : pairs_) left.insert(left.end(), {pair.s, pair.y});
  const std::vector<double> products = backend_.dots(left, right);

  const double s_dot_y = products[products.size() - 4];
  const double ratio = s_dot_y / products[products.size() - 2];
  const bool keep = s_dot_y > least_curvature && std::isnormal(ratio);
  if (!keep) pairs_.pop_back();
  for (std::size_t i = 0; i < pairs_.size(); ++i) {
    pairs_[i].s_dot_g = products[4 * i + 1];
    pairs_[i].y_dot_g = products[4 * i + 3];
    if (!keep) continue;
    pairs_[i].s_dot_y.push_back(products[4 * i]);
    pairs_[i].y_dot_y.push_back(products[4 * i + 2]);
  }
  if (keep) inverse_curvature_ = ratio;
  while (pairs_.size() > capacity_) pairs_.erase(pairs_.begin());
}

void History::turn_to(const ConstBuffer& gradient) {
  for (Pair& pair : pairs_) {
    pair.s_dot_g = dot(backend_, pair.s, gradient);
    pair.y_dot_g = dot(backend_, pair.y, gradient);
  }
}

// H g = gamma (g - sum a_i y_i) + sum c_i s_i
ConstBuffer History::direction(const ConstBuffer& gradient) const {
  const std::size_t count = pairs_.size();
  const double gamma = inverse_curvature_;
  const auto s_dot_y = [&](std::size_t i, std::size_t j) { return pairs_[i].s_dot_y[j - i]; };
  const auto y_dot_y = [&](std::size_t i, std::size_t j) {
    return i <= j ? pairs_[i].y_dot_y[j - i] : pairs_[j].y_dot_y[i - j];
  };
  std::vector<double> a(count);
  for (std::size_t i = count; i-- > 0;) {
    double s_dot_q = pairs_[i].s_dot_g;
    for (std::size_t j = i + 1; j < count; ++j) s_dot_q -= a[j] * s_dot_y(i, j);
    a[i] = s_dot_q / s_dot_y(i, i);
  }
  std::vector<double> c(count);
  std::vector<Term> terms = {{-gamma, gradient}};
  for (std::size_t i = 0; i < count; ++i) {
    double y_dot_q = pairs_[i].y_dot_g;
    for (std::size_t j = 0; j < count; ++j) y_dot_q -= a[j] * y_dot_y(i, j);
    double y_dot_r = gamma * y_dot_q;
    for (std::size_t j = 0; j < i; ++j) y_dot_r += c[j] * s_dot_y(j, i);
    c[i] = a[i] - y_dot_r / s_dot_y(i, i);
    terms.insert(terms.end(), {{gamma * a[i], pairs_[i].y}, {-c[i], pairs_[i].s}});
  }
  return combination(backend_, terms);
}

void History::save(StateWriter& writer) const {
  std::vector<ConstBuffer> vectors;
  std::vector<double> products;
  for (const Pair& pair : pairs_) {
    vectors.insert(vectors.end(), {pair.s, pair.y});
    products.insert(products.end(), {pair.s_dot_g, pair.y_dot_g});
    products.insert(products.end(), pair.s_dot_y.begin(), pair.s_dot_y.end());
    products.insert(products.end(), pair.y_dot_y.begin(), pair.y_dot_y.end());
  }
  writer.number("history.inverse_curvature", inverse_curvature_);
  writer.vectors("history.pairs", vectors);
  writer.list("history.products", products);
}

void History::restore(const OptimizerState& state, ConstSpan like) {
  StateReader reader(state, backend_, like);
  std::vector<ConstBuffer> vectors;
  std::vector<double> products;
  reader.number("history.inverse_curvature", inverse_curvature_);
  reader.vectors("history.pairs", vectors);
  reader.list("history.products", products);
  const std::size_t count = vectors.size() / 2;
  StateReader::require(products.size() == count * (count + 3), "history.products");

  pairs_.clear();
  const double* next = products.data();
  for (std::size_t i = 0; i < count; ++i) {
    StateReader::require(!vectors[2 * i].empty() && !vectors[2 * i + 1].empty(), "history.pairs");
    const double* s_dot_y = next + 2;
    const double* y_dot_y = s_dot_y + (count - i);
    const double* end = y_dot_y + (count - i);
    pairs_.push_back(
        {vectors[2 * i], vectors[2 * i + 1], next[0], next[1], {s_dot_y, y_dot_y}, {y_dot_y, end}});
    next = end;
  }
}

}  // namespace wolfepack
