#pragma once

namespace wolfepack::cli {

/// SIGINT, SIGTERM and SIGHUP end the process at once until was_interrupted() is first asked, since
/// until then there is nothing to save. From then on they are only recorded, but the process still
/// ends `grace_seconds` after the first.
void catch_signals(unsigned grace_seconds);
bool was_interrupted();
/// 128 + the signal's number, or 0 if none came.
int interrupted_status();

}  // namespace wolfepack::cli
