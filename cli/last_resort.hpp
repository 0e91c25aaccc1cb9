#pragma once

namespace wolfepack::cli {

/// An exception that nothing can catch then gives a message and status 1.
void report_fatal_exceptions();

}  // namespace wolfepack::cli
