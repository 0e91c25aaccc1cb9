wolfepack_library(report
  SOURCES chart.cpp json.cpp report.cpp
  PUBLIC wolfepack_model nlohmann_json::nlohmann_json)
