// A Continuation as bytes: named fields, as in a checkpoint, and then their checksum.

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "placement/devices.hpp"
#include "serialization/checkpoint_fields.hpp"
#include "training/run_end.hpp"
#include "wolfepack/minimize.hpp"

namespace wolfepack {

void fields(auto& archive, RunEnd& end) {
  archive.field("point", end.setup.start.parameters);
  archive.field("method", end.stage.optimizer);
  archive.field("precondition", end.stage.precondition);
  archive.field("has_kinks", end.has_bounds);
  archive.field("optimizer", end.optimizer);
  archive.field("constants", end.setup.start.constants);
  archive.field("baseline_loss", end.setup.baseline_loss);
}

std::string save_continuation(const Continuation& continuation) {
  // A full-batch optimiser's curvature would need the model's preconditioner too.
  if (!continuation || (continuation->model && !is_stochastic(continuation->stage.optimizer)))
    reject("only what minimize or a stochastic stage ended with can be saved");
  std::string bytes;
  std::unique_ptr<Backend> backend;
  ArchiveWriter writer(appender_to(bytes), [&](const ConstBuffer& buffer) {
    if (!backend) backend = make_backend(buffer.device, {}, {});
    return on_host(*backend, buffer);
  });
  write_named(writer, *continuation);
  return bytes + hash_text(hash_bytes(bytes.data(), bytes.size()));
}

Continuation load_continuation(std::string_view bytes) {
  const std::string_view body =
      bytes.substr(0, bytes.size() - std::min(bytes.size(), hash_text(0).size()));
  if (bytes.substr(body.size()) != hash_text(hash_bytes(body.data(), body.size())))
    reject("the saved curvature is damaged: its checksum does not match");
  try {
    ArchiveReader reader(body);
    return std::make_shared<const RunEnd>(read_named<RunEnd>(reader));
  } catch (const UnknownName& name) {
    reject("the saved curvature is from a newer wolfepack; this one does not know its '{}'",
           printable(name.what()));
  } catch (const std::runtime_error& error) {
    reject("the saved curvature is damaged: {}", error.what());
  }
}

}  // namespace wolfepack
