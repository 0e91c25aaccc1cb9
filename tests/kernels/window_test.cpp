#include <algorithm>

#include "tests/support/backend_test.hpp"

namespace wolfepack::test {
namespace {

constexpr std::array<Window, 5> kWindows = {{{2, 5, 4, 3, 1, 1},
                                             {1, 7, 6, 3, 2, 2},
                                             {3, 4, 6, 2, 2, 0},
                                             {1, 5, 5, 2, 3, 0},
                                             {2, 3, 4, 3, 1, 0}}};

/// The place in the planes of each value of the patches, or -1 within the padding.
std::vector<int> patch_sources(const Window& w, std::size_t lanes) {
  std::vector<int> sources;
  for (std::size_t i = 0; i < w.taps() * w.pixels() * lanes; ++i) {
    const std::size_t tap = i / lanes / w.pixels();
    const std::size_t pixel = i / lanes % w.pixels();
    const std::size_t y = pixel / w.out_width() * w.stride + tap / w.size % w.size - w.padding;
    const std::size_t x = pixel % w.out_width() * w.stride + tap % w.size - w.padding;
    sources.push_back(
        y < w.height && x < w.width
            ? static_cast<int>(((tap / w.area() * w.height + y) * w.width + x) * lanes + i % lanes)
            : -1);
  }
  return sources;
}

TEST_P(BackendTest, UnfoldAndFoldMatchTheReferenceInPieces) {
  for (const Window& window : kWindows) {
    for (const std::size_t lanes : {1, 19}) {
      const std::size_t rows = window.channels * window.height * window.width;
      const Values planes = seeded(rows * lanes, 1);
      Values unfolded;
      Values folded = planes;
      for (const int source : patch_sources(window, lanes)) {
        unfolded.push_back(source < 0 ? 0 : planes[source]);
        if (source >= 0) folded[source] += planes[source];
      }
      const Matrix in = upload(planes).matrix(rows, lanes);
      const Matrix back = upload(planes).matrix(rows, lanes);
      const Matrix patches =
          upload(Values(unfolded.size(), 9), window.taps(), window.pixels() * lanes);
      for (std::size_t part = 0; part < 2; ++part) {
        const Range pixels = Range{0, window.pixels()}.part(part, 2);
        const Matrix block = patches.col_block(pixels.begin * lanes, pixels.size() * lanes);
        backend().unfold(window, pixels, in, block);
        backend().fold(window, pixels, block, back);
      }
      EXPECT_EQ(download(patches), unfolded);
      EXPECT_TRUE(all_near(download(back), folded, 8 * epsilon()));
    }
  }
}

TEST_P(BackendTest, PoolingMatchesTheReferenceAndTheFirstOfEqualsWins) {
  constexpr std::size_t kRowsOfData = 11;
  for (const Window& window : std::span(kWindows).subspan(2)) {
    for (const bool largest : {false, true}) {
      Values planes = seeded(window.channels * window.height * window.width * kRowsOfData, 1, 3);
      for (double& value : planes) value = std::floor(value);
      const std::vector<int> sources = patch_sources(window, kRowsOfData);
      const std::size_t plane = window.pixels() * kRowsOfData;
      const Values deltas = seeded(window.channels * plane, 2);
      Values pooled(deltas.size());
      Values below(planes.size());
      for (std::size_t i = 0; i < pooled.size(); ++i) {
        std::vector<int> places;
        for (std::size_t k = 0; k < window.area(); ++k)
          places.push_back(sources[(i / plane * window.area() + k) * plane + i % plane]);
        if (largest)
          places = {
              *std::ranges::max_element(places, {}, [&](int place) { return planes[place]; })};
        for (const int place : places) {
          pooled[i] += planes[place] / static_cast<double>(places.size());
          below[place] += deltas[i] / static_cast<double>(places.size());
        }
      }
      const auto tile_of = [&](const Values& values) {
        return upload(values).matrix(values.size() / kRowsOfData, kRowsOfData);
      };
      const PoolTile tile{window, largest, tile_of(planes), tile_of(deltas)};
      const Matrix back = tile_of(planes);
      backend().pool(tile);
      backend().pool_backward(tile, tile_of(deltas), back);
      EXPECT_TRUE(all_near(download(tile.output), pooled, 8 * epsilon()));
      EXPECT_TRUE(all_near(download(back), below, 8 * epsilon()));
    }
  }
}

TEST_P(BackendTest, AMaskDropsItsShareWhereverTheTileStarts) {
  const Matrix whole = upload(Values(6000), 60, 100);
  const Matrix part = upload(Values(600), 60, 10);
  const Matrix threes = upload(Values(6000, 3), 60, 100, true);
  backend().set_noise({5, 100});
  backend().copy_masked({0.25, 7, 0}, threes, whole);
  backend().set_noise({5, 110});
  backend().copy_masked({0.25, 7, 30}, threes.col_block(0, 10), part);
  const Values values = download(whole);
  EXPECT_NEAR(std::ranges::count(values, 0), 1500, 120);
  EXPECT_NEAR(std::ranges::max(values), 4, 4 * epsilon());
  EXPECT_EQ(download(part), download(whole.col_block(40, 10)));
}

}  // namespace
}  // namespace wolfepack::test
