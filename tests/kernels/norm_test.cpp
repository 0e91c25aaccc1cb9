#include <map>

#include "tests/kernels/reference.hpp"
#include "tests/support/backend_test.hpp"

namespace wolfepack::test {
namespace {

constexpr std::size_t kChannels = 3;
constexpr std::size_t kPixels = 5;
constexpr std::size_t kLanes = 41;
constexpr std::size_t kGroupRows = 18;
constexpr std::size_t kValues = kChannels * kPixels * kLanes;

std::size_t channel_of(std::size_t place) { return place / kLanes / kPixels; }

/// The places of the values that share a mean, for each mean.
auto sets_of(NormOver over) {
  std::map<std::size_t, std::vector<std::size_t>> sets;
  for (std::size_t i = 0; i < kValues; ++i) {
    const std::size_t group = channel_of(i) * kLanes + i % kLanes / kGroupRows;
    sets[over == NormOver::channels ? i % (kPixels * kLanes) : group].push_back(i);
  }
  return sets;
}

struct Normalised {
  Values out = Values(kValues);
  Values below = Values(kValues);
  Values gradient;
};

Normalised normalised(const NormTile& tile, const Values& parameters, const Values& x,
                      const Values& deltas) {
  Normalised result{.gradient = Values(parameters.size())};
  for (const auto& set : sets_of(tile.over)) {
    const std::vector<std::size_t>& places = set.second;
    const auto count = static_cast<double>(places.size());
    const auto mean_of = [&](const auto& term) {
      double total = 0;
      for (const std::size_t i : places) total += term(i);
      return total / count;
    };
    const bool given = tile.over == NormOver::running;
    const std::size_t running = 2 * kChannels + channel_of(places[0]);
    const double mean = given ? parameters[running] : mean_of([&](auto i) { return x[i]; });
    const double variance = given ? parameters[running + kChannels]
                                  : mean_of([&](auto i) { return std::pow(x[i] - mean, 2); });
    const double scale = 1 / std::sqrt(variance + NormTile::kEpsilon);
    const auto unit = [&](std::size_t i) { return (x[i] - mean) * scale; };
    for (const std::size_t i : places) {
      const std::size_t c = channel_of(i);
      const auto [value, slope] =
          reference::activate(tile.activation, parameters[c] * unit(i) + parameters[kChannels + c]);
      result.out[i] = value;
      result.gradient[c] += deltas[i] * slope * unit(i);
      result.gradient[kChannels + c] += deltas[i] * slope;
      result.below[i] = deltas[i] * slope * parameters[c] * scale;
    }
    if (given) continue;
    const double along = mean_of([&](auto i) { return result.below[i]; });
    const double across = mean_of([&](auto i) { return result.below[i] * unit(i); });
    for (const std::size_t i : places) result.below[i] -= along + across * unit(i);
    if (tile.over != NormOver::groups) continue;
    result.gradient[running] += count / kPixels * mean;
    result.gradient[running + kChannels] += count / kPixels * variance * count / (count - 1);
  }
  return result;
}

TEST_P(BackendTest, NormalisationMatchesTheReferenceBothWays) {
  const auto tile_of = [&](const Values& values) {
    return upload(values).matrix(values.size() / kLanes, kLanes);
  };
  const Values x = seeded(kValues, 1, 2);
  const Values deltas = seeded(kValues, 2);
  for (const NormOver over : {NormOver::groups, NormOver::running, NormOver::channels}) {
    for (const Activation activation : {Activation::none, Activation::relu, Activation::gelu}) {
      SCOPED_TRACE(std::to_string(static_cast<int>(over)).append(name_of(activation)));
      Values parameters = seeded((over == NormOver::channels ? 2 : 4) * kChannels, 3);
      for (std::size_t i = 3 * kChannels; i < parameters.size(); ++i) parameters[i] += 2;
      NormTile tile{over,       kChannels,          kPixels,    kGroupRows,
                    activation, upload(parameters), tile_of(x), {}};
      tile.saved = tile_of(Values(tile.saved_rows() * kLanes, 7));
      const Matrix out = tile_of(x);
      const Matrix below = tile_of(x);
      const Span gradient = upload(Values(parameters.size()));
      backend().normalize(tile, out);
      backend().normalize_backward(tile, tile_of(deltas), below, gradient);
      const Normalised want = normalised(tile, parameters, x, deltas);
      EXPECT_TRUE(all_near(download(out), want.out, 64 * epsilon()));
      EXPECT_TRUE(all_near(download(below), want.below, 512 * epsilon()));
      EXPECT_TRUE(all_near(download(gradient), want.gradient, 512 * epsilon()));
    }
  }
}

TEST_P(BackendTest, PlanesAreAveragedSpreadAndAdded) {
  const Values x = seeded(kValues, 1);
  Values means(kChannels * kLanes);
  const auto mean_place = [](std::size_t i) { return channel_of(i) * kLanes + i % kLanes; };
  for (std::size_t i = 0; i < kValues; ++i) means[mean_place(i)] += x[i] / kPixels;
  Values sums;
  for (std::size_t i = 0; i < kValues; ++i)
    sums.push_back(std::max(0.0, x[i] + means[mean_place(i)] / kPixels));

  const Matrix planes = upload(x).matrix(kChannels * kPixels, kLanes);
  const Matrix spread = upload(x).matrix(kChannels * kPixels, kLanes);
  const Matrix averaged = upload(Values(means.size(), 9)).matrix(kChannels, kLanes);
  backend().average_planes(planes, averaged);
  backend().spread_over_planes(averaged, spread);
  backend().activate_sum(Activation::relu, planes, spread, spread);
  EXPECT_TRUE(all_near(download(averaged), means, 8 * epsilon()));
  EXPECT_TRUE(all_near(download(spread), sums, 8 * epsilon()));
}

}  // namespace
}  // namespace wolfepack::test
