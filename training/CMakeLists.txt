wolfepack_library(training
  SOURCES batch_feed.cpp resume.cpp stage.cpp stop_rules.cpp trainer.cpp
  PUBLIC wolfepack_actors)
