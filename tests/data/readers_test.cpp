#include "tests/fuzz/readers.hpp"

#include <fmt/core.h>
#include "tests/fuzz/samples.hpp"
#include "tests/support/data_test.hpp"

namespace wolfepack::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using LibsvmTest = DataTest;

TEST(Readers, ADamagedFileIsRefusedOrReadSoundly) {
  constexpr std::string_view kMeaningful = "\",;\t\n\r :.-e09#";
  for (const Format format : {Format::csv, Format::libsvm, Format::npy, Format::images}) {
    for (const std::string& sample : samples_of(format)) {
      ASSERT_TRUE(read_as(format, sample)) << sample;
      std::size_t refused = 0;
      for (std::uint64_t seed = 0; seed < 150; ++seed) {
        std::string bytes = sample;
        for (std::uint64_t edit = 0; edit <= seed % 3; ++edit) {
          const std::uint64_t bits = random_bits(seed, edit);
          const char letter = seed % 2 == 0 ? kMeaningful[(bits >> 8) % kMeaningful.size()]
                                            : static_cast<char>(bits >> 8);
          bytes.replace((bits >> 16) % bytes.size(), bits % 2, bits % 5 == 0 ? 0 : 1, letter);
        }
        SCOPED_TRACE(seed);
        refused += read_as(format, bytes) ? 0 : 1;
      }
      EXPECT_GT(refused, 0);
    }
  }
}

TEST_F(LibsvmTest, KeepsTheTrainingFilesIndexBase) {
  const Dataset data = fit_text("+1 3:2 1:0.5 # note\r\n\n-1 qid:7 2:-1\n-1\n");
  EXPECT_EQ(features(data), (Values{0.5, 0, 2, 0, -1, 0, 0, 0, 0}));
  EXPECT_THAT(data.schema.classes, ElementsAre("-1", "1"));
  EXPECT_EQ(features_for(data.schema, file_of("0:9 1:1 4:9\n")), (Values{1, 0, 0}));
  EXPECT_THAT(notes, HasSubstr("Ignored 2 values"));
  const Schema from_zero = fit_text("0.5 0:1 1:1\n").schema;
  EXPECT_EQ(features_for(from_zero, file_of("7 1:5\n")), (Values{0, 5}));
}

TEST_F(LibsvmTest, NoIndexWrapsAround) {
  for (const std::string index : {"2147483649", "4294967297", "18446744073709551617"}) {
    EXPECT_THAT(fitting("0 1:1\n1 " + index + ":1\n"),
                rejects_with("line 2: the index in '" + index));
  }
  EXPECT_THAT(fitting("0 1:1\n1 -1:1\n"), rejects_with("'-1:1' is not INDEX:VALUE"));
  EXPECT_THAT(fitting("0 1:1 1:2\n"), rejects_with("stands twice"));
  EXPECT_THAT(fitting("0 1:1\n1 1:nan\n"), rejects_with("finite"));
  EXPECT_THAT(fitting("0,1 1:1\n"), rejects_with("not one finite number"));
}

class ImageTest : public DataTest {
 protected:
  static Image flat(std::uint8_t value, ImageShape shape = {4, 4, 1}) {
    return {shape, std::vector(shape.values(), value)};
  }
  Dataset fit_folder() { return fit({{folder / "images"}}); }
};

TEST_F(ImageTest, AFolderIsDecodedResizedAndLabelled) {
  folder.write("images/cat/a.png", png_of({{2, 2, 1}, {0, 100, 100, 200}}));
  folder.write("images/cat/.hidden.png", "no image");
  folder.write("images/dog/more/b.JPG", jpeg_of(flat(50, {16, 8, 3})));
  EXPECT_THAT([&] { fit_folder(); }, rejects_with("set data.image_size"));
  options.image_size = {1, 1};
  const Dataset data = fit_folder();
  EXPECT_THAT(data.schema.classes, ElementsAre("cat", "dog"));
  EXPECT_EQ(features(data), (Values{100, 100, 100, 50, 50, 50}));
  EXPECT_EQ(data.examples.input_scale, 1.0 / 255);
  EXPECT_EQ(features_for(data.schema, file_of(png_of(flat(7)))), (Values{7, 7, 7}));
}

TEST_F(ImageTest, AModelOfTheFirstRulesStillSeesAPhotographUnturned) {
  using namespace std::string_literals;
  // EXIF data with one entry, an orientation of 6.
  const auto exif = "\xff\xe1\0\42Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0\0\0\0\0"s;
  const std::string jpeg = jpeg_of(flat(9, {4, 2, 1})).insert(2, exif);
  EXPECT_EQ(decode_image(jpeg, "a", 1).shape.height, 2);
  EXPECT_EQ(decode_image(jpeg, "a", 1, ReadingRules::first).shape.height, 4);
}

TEST(Resize, InterpolatesAndAverages) {
  EXPECT_THAT(resize({{1, 2, 1}, {0, 200}}, 1, 4).values, ElementsAre(0, 50, 150, 200));
  EXPECT_THAT(resize({{4, 1, 1}, {0, 0, 210, 210}}, 2, 1).values, ElementsAre(30, 180));
}

TEST_F(ImageTest, OneCorruptImageAmongThousandsIsNamed) {
  const std::string whole = png_of(flat(9));
  for (int i = 0; i < 2000; ++i) folder.write(fmt::format("images/{}/{}.png", i % 2, i), whole);
  const std::string jpeg = jpeg_of(flat(9));
  for (const std::string& broken :
       {whole.substr(0, whole.size() - 20), jpeg.substr(0, jpeg.size() - 6), std::string()}) {
    const auto path = folder.write("images/1/1777.png", broken);
    EXPECT_THAT([&] { fit_folder(); }, rejects_with("cannot read the image " + path.string()));
  }
}

TEST_F(ImageTest, AHugeImageIsRefusedByItsHeader) {
  std::string jpeg = jpeg_of(flat(9));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\x7f\xff\x7f\xff");
  EXPECT_THAT([&] { decode_image(jpeg, "a", 1); },
              rejects_with("32767 x 32767 pixels, but the limit is 100,000,000"));
}

using CacheTest = DataTest;

TEST_F(CacheTest, AnEditedSourceOrADamagedEntryIsConvertedAgain) {
  const std::string padding(2 << 20, '\n');
  for (const std::string& rest : {std::string(), padding}) {
    const auto path = folder.write("a.csv", "a,y\n1,0\n2,1\n" + rest);
    EXPECT_EQ(features(fit({{path}})), (Values{1, 2}));
    const auto time = last_write_time(path);
    last_write_time(folder.write("a.csv", "a,y\n1,0\n3,1\n" + rest), time);
    EXPECT_EQ(features(fit({{path}})), (Values{1, 3}));
  }
  const auto entries = access().cache().list();
  ASSERT_EQ(entries.size(), 1);
  std::string bytes = content_of(entries[0].file);
  bytes[64] ^= 1;
  write_file(entries[0].file, bytes);
  EXPECT_EQ(features(fit({{folder / "a.csv"}})), (Values{1, 3}));
  EXPECT_THAT(notes, HasSubstr("is damaged; making it again"));
  EXPECT_EQ(access().cache().clear().size(), 1);
  EXPECT_TRUE(is_empty(folder / "cache"));
}

TEST_F(CacheTest, ASourceIsKnownThroughALink) {
  folder.write("real/jobs/job.toml", "");
  create_symlink(folder / "real/jobs", folder / "link");
  for (const double value : {1, 2}) {
    folder.write("real/a.csv", fmt::format("a,y\n{},0.5\n", value));
    EXPECT_EQ(features(fit({{folder / "link/../a.csv"}})), Values{value});
  }
}

TEST_F(CacheTest, AFolderThatCannotBeWrittenFallsBackWithANote) {
  folder.write("cache", "a file in its place");
  EXPECT_EQ(features(fit_text("a,y\n1,0\n2,1\n")), (Values{1, 2}));
  EXPECT_THAT(notes, HasSubstr("Cannot write to the cache folder"));
}

TEST_F(CacheTest, FreeSpaceIsCheckedBeforeAnythingIsWritten) {
  EXPECT_THAT(
      [&] {
        access().cache().get({"big", "", ""},
                             [](CacheWriter& writer) { writer.expect(std::uint64_t{1} << 60); });
      },
      testing::ThrowsMessage<Error>(HasSubstr("converting big needs another 1.0 EiB")));
  EXPECT_TRUE(is_empty(folder / "cache"));
}

}  // namespace
}  // namespace wolfepack::test
