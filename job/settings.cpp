#include "job/settings.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cctype>
#include <sstream>

#include "core/names.hpp"
#include "core/text.hpp"
#include "optim/descent.hpp"

namespace wolfepack {
namespace {

std::string text_of(bool value) { return value ? "true" : "false"; }
std::string text_of(std::uint64_t value) { return std::to_string(value); }
std::string text_of(NamedEnum auto value) { return fmt::format("\"{}\"", name_of(value)); }

std::string text_of(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::string text_of(const std::string& value) {
  if (value.empty()) return {};
  std::ostringstream text;
  text << toml::toml_formatter(toml::value(value), toml::format_flags::allow_unicode_strings);
  return text.str();
}

/// TOML holds only UTF-8, but a file's name may be any bytes.
std::string text_of(const std::filesystem::path& file) {
  const std::string& name = file.native();
  if (is_utf8(name)) return text_of(name);
  return fmt::format("{{ bytes = [{}] }}",
                     list_text(std::vector<unsigned char>(name.begin(), name.end())));
}

template <class T>
std::string text_of(const std::vector<T>& values) {
  std::vector<std::string> items;
  for (const T& value : values) items.push_back(text_of(value));
  if (items.empty()) return {};
  if (items.size() == 1 && !items[0].empty()) return items[0];
  // An empty string means "unset" by itself, but within a list it is a value.
  std::ranges::replace(items, std::string(), std::string(R"("")"));
  return fmt::format("[{}]", list_text(items));
}

std::string text_of(const ByColumn& given) {
  if (given.names.empty()) return text_of(given.values);
  std::vector<std::string> items;
  for (std::size_t i = 0; i < std::min(given.names.size(), given.values.size()); ++i) {
    const std::string& name = given.names[i];
    items.push_back((name.empty() ? R"("")" : text_of(name)) + " = " + text_of(given.values[i]));
  }
  std::ranges::sort(items);
  return fmt::format("{{ {} }}", list_text(items));
}

/// Visits a job's keys, and adds a Setting for each.
struct Flattener {
  std::vector<Setting>& settings;
  std::string prefix;
  Paths paths;

  void key(const char* name, const std::filesystem::path& file, KeyRule rule) {
    key(name, std::vector{file}, rule);
  }

  void key(const char* name, const std::vector<std::filesystem::path>& files, KeyRule rule) {
    std::vector<std::filesystem::path> written;
    for (const auto& file : files) {
      if (file.empty()) continue;
      written.push_back(paths == Paths::as_given || file == "-" ? file
                                                                : std::filesystem::absolute(file));
    }
    settings.push_back({prefix + name, text_of(written), std::nullopt, rule});
  }

  template <class T>
  void key(const char* name, const T& value, KeyRule rule) {
    settings.push_back({prefix + name, text_of(value), std::nullopt, rule});
    if constexpr (std::is_arithmetic_v<T>) settings.back().number = static_cast<double>(value);
  }
  template <class T>
  void key(const char* name, const std::optional<T>& value, KeyRule rule) {
    if (value) return key(name, *value, rule);
    settings.push_back({prefix + name, {}, std::nullopt, rule});
  }
  static void forbid(const char* /*name*/, std::string_view /*kind*/) {}

  void section(const std::string& name, const auto& options) {
    Flattener inner{settings, prefix + name + ".", paths};
    visit_keys(options, inner);
  }
  void list(const char* name, const auto& items) {
    for (std::size_t i = 0; i < items.size(); ++i) section(fmt::format("{}.{}", name, i), items[i]);
  }
};

/// "model.layers.shortcut" for "model.layers.3.shortcut.0". TOML adds to the last of each list.
std::string without_positions(const std::string& section) {
  std::string name;
  std::istringstream parts(section);
  for (std::string part; std::getline(parts, part, '.');) {
    if (std::isdigit(part[0]) == 0) name += (name.empty() ? "" : ".") + part;
  }
  return name;
}

}  // namespace

std::vector<Setting> settings_of(const Job& job, Paths paths) {
  std::vector<Setting> settings;
  Flattener flattener{settings, {}, paths};
  visit_keys(job, flattener);
  return settings;
}

void fill_defaults(StageOptions& stage, std::uint64_t parameters, DefaultLimits limits) {
  // Beyond this many parameters, a longer history costs more memory and time than it saves passes.
  constexpr std::uint64_t kMostForLongHistory = 1'000'000;
  stage.history = stage.history.value_or(parameters > kMostForLongHistory ? 10 : kUsualHistory);
  stage.max_iterations = stage.max_iterations.value_or(limits.max_iterations);
  stage.gradient_tolerance = stage.gradient_tolerance.value_or(limits.gradient_tolerance);
  stage.learning_rate = learning_rate_of(stage);
}

bool is_preconditioned(const Job& job) {
  return std::ranges::any_of(job.stages, [](const StageOptions& stage) {
    return stage.precondition && !is_stochastic(stage.optimizer);
  });
}

std::string job_text(const Job& job) {
  std::string text;
  std::string open_section;
  for (const Setting& setting : settings_of(job)) {
    if (setting.text.empty()) continue;
    const std::size_t dot = setting.key.rfind('.');
    const std::string section = dot == std::string::npos ? "" : setting.key.substr(0, dot);
    if (section != open_section) {
      const bool in_list = std::isdigit(section.back()) != 0;
      text += in_list ? fmt::format("\n[[{}]]\n", without_positions(section))
                      : fmt::format("\n[{}]\n", section);
      open_section = section;
    }
    text += fmt::format("{} = {}\n", setting.key.substr(dot + 1), setting.text);
  }
  return text;
}

}  // namespace wolfepack
