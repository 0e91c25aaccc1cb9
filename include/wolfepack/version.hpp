#pragma once

// CMake and pip read the version from here.
#define WOLFEPACK_VERSION "0.2.0"

// The same, for `#if`. Release 0.1 lacks this header.
// NOLINTBEGIN(modernize-macro-to-enum)
#define WOLFEPACK_VERSION_MAJOR 0
#define WOLFEPACK_VERSION_MINOR 2
#define WOLFEPACK_VERSION_PATCH 0
// NOLINTEND(modernize-macro-to-enum)
