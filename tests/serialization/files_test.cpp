#include "tests/support/files.hpp"

#include "kernels/host_backend.hpp"
#include "serialization/archive.hpp"
#include "serialization/checkpoint_store.hpp"
#include "serialization/model_file.hpp"
#include "serialization/named_fields.hpp"
#include "serialization/sealed_file.hpp"
#include "tests/fuzz/readers.hpp"
#include "tests/support/networks.hpp"

namespace wolfepack::test {
namespace {

TrainedModel small_model() {
  return model_of(
      {Precision::float32, {2}, {{LayerType::dense, 2, Activation::silu}}, 1, Loss::cross_entropy},
      {"no", "yes"}, {1e9, -0.5}, seeded(9, 1));
}

TEST(ModelFile, ReadsBackWhole) {
  const TempFolder folder;
  save_model(folder / "a", small_model());
  const TrainedModel model = load_model(folder / "a");
  EXPECT_EQ(describe(model.architecture), "2 -> 2 silu -> 1");
  EXPECT_EQ(model.schema.classes, small_model().schema.classes);
  EXPECT_EQ(to_doubles(model.centres), (Values{1e9, -0.5}));
  EXPECT_EQ(to_doubles(model.parameters), seeded(9, 1));
}

TEST(ModelFile, EveryTruncationAndChangedByteIsRefused) {
  const TempFolder folder;
  save_model(folder / "a", small_model());
  const std::string whole = content_of(folder / "a");
  for (std::size_t i = 0; i < whole.size(); ++i) {
    EXPECT_THAT([&] { load_model(MemoryFile(whole.substr(0, i)).path); }, rejects_with("damaged"))
        << i;
  }
  const MemoryFile file(whole);
  const auto put = [&](std::size_t place, int value) {
    const auto byte = static_cast<char>(value);
    ASSERT_EQ(pwrite(file.file.descriptor(), &byte, 1, static_cast<off_t>(place)), 1);
  };
  for (std::size_t i = 0; i < whole.size(); ++i) {
    for (int change = 1; change < 256; ++change) {
      put(i, whole[i] ^ change);
      ASSERT_THROW(load_model(file.path), DamagedFile) << i << " " << change;
    }
    put(i, whole[i]);
  }
  EXPECT_EQ(load_model(file.path).schema.classes.size(), 2);
}

TEST(ModelFile, ANewerVersionOrAnotherKindIsRefusedByName) {
  const TempFolder folder;
  const auto loading = [&] { load_model(folder / "a"); };
  write_sealed(folder / "a", {kModelFile.magic, "", 99}, [](ArchiveWriter&) {});
  EXPECT_THAT(loading, rejects_with("format version 99"));
  write_sealed(folder / "a", {kCheckpointFile.magic, "", 3}, [](ArchiveWriter&) {});
  EXPECT_THAT([&] { load_checkpoint(folder / "a"); },
              rejects_with("checkpoint of format version 3"));
  write_sealed(folder / "a", kCheckpointFile, [](ArchiveWriter&) {});
  EXPECT_THAT(loading, rejects_with("is a checkpoint, not a model"));

  TrainedModel model = small_model();
  model.architecture.hidden[0].units = 3;
  save_model(folder / "a", model);
  EXPECT_THAT(loading, rejects_with("do not fit its layers"));
}

/// One struct, before and after a release adds a field to it.
struct Earlier {
  double kept = 0;
  ConstBuffer values;
};

struct Later : Earlier {
  Activation added = Activation::tanh;
};

void fields(auto& archive, Earlier& value) {
  archive.field("kept", value.kept);
  archive.field("values", value.values);
}

void fields(auto& archive, Later& value) {
  archive.field("added", value.added);
  fields(archive, static_cast<Earlier&>(value));
}

template <class To>
To saved_and_read_as(const auto& value) {
  std::string bytes;
  ArchiveWriter writer(appender_to(bytes));
  write_named(writer, value);
  ArchiveReader reader(bytes);
  return read_named<To>(reader);
}

TEST(NamedFields, AFieldThatAFileLacksHasItsDefault) {
  const auto later = saved_and_read_as<std::vector<Later>>(
      std::vector<Earlier>{{1.5, host_buffer(DType::f32, {2, 3})}});
  EXPECT_EQ(later.at(0).kept, 1.5);
  EXPECT_EQ(to_doubles(later[0].values), (Values{2, 3}));
  EXPECT_EQ(later[0].added, Activation::tanh);
  EXPECT_EQ(saved_and_read_as<Later>(Later{{}, Activation::gelu}).added, Activation::gelu);
}

TEST(NamedFields, AFieldFromANewerReleaseIsRefusedByName) {
  const TempFolder folder;
  write_sealed(folder / "a", kModelFile,
               [](ArchiveWriter& writer) { write_named(writer, Later{}); });
  EXPECT_THAT([&] { load_model(folder / "a"); },
              rejects_with("newer wolfepack; this one does not know its 'added'"));
}

TEST(Archive, ALengthIsCheckedBeforeAnythingIsAllocated) {
  const std::string huge = encode(std::pair(DType::f64, std::uint64_t{1} << 60));
  EXPECT_THROW(decode<ConstBuffer>(huge), cereal::Exception);
  EXPECT_THROW(decode<Values>(encode(std::uint64_t{1} << 60)), cereal::Exception);
  EXPECT_THROW(decode<Loss>(encode(std::uint8_t{200})), cereal::Exception);
}

TEST(CheckpointStore, KeepsTheNewestAndFallsBackPastDamage) {
  const TempFolder folder;
  const CheckpointStore store(folder.path());
  std::string notes;
  const auto newest = [&] {
    return store.load_newest([&](const Message& note) { notes += note.line(); });
  };
  EXPECT_FALSE(newest());

  Checkpoint checkpoint;
  for (checkpoint.portions = 1; checkpoint.portions <= 11; ++checkpoint.portions) {
    store.save(checkpoint, 2, *make_host_backend());
  }
  const auto files = store.files();
  ASSERT_EQ(files.size(), 2);
  EXPECT_EQ(newest()->portions, 11);
  std::filesystem::resize_file(files[1], 40);
  EXPECT_EQ(newest()->portions, 10);
  EXPECT_THAT(notes, testing::HasSubstr(files[1].string() + " is damaged"));
  std::filesystem::resize_file(files[0], 0);
  EXPECT_THAT(newest, rejects_with("no earlier checkpoint is whole"));
}

}  // namespace
}  // namespace wolfepack::test
