#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "placement/devices.hpp"
#include "report/json.hpp"
#include "run_folder/run_folder.hpp"
#include "serialization/model_file.hpp"

namespace wolfepack::cli {

int evaluate_command(const ModelArguments& arguments) {
  const TrainedModel model = load_model(model_file_at(arguments.model, print_message));
  const Predictor predictor(model, prediction_backend(arguments.device));
  const DataAccess access = data_access_for_model(arguments.reading);
  SourcePaths paths{{arguments.data}};
  if (!arguments.labels.empty()) paths.labels = {arguments.labels};
  const Examples examples = access.encode(access.open(paths, model.schema), model.schema, false);
  print_result(json_text(score(predictor, examples)));
  return 0;
}

}  // namespace wolfepack::cli
