#pragma once

#include "core/stop_reason.hpp"
#include "wolfepack/minimize.hpp"

namespace wolfepack {

/// After a failed search, or a start at which the gradient is 0: if the gradient is at fault at
/// `x`, makes `stop` a failure that says where.
template <class T>
void blame_gradient(const RowSum<T>& objective, const std::vector<T>& x, Stop& stop);

}  // namespace wolfepack
