#pragma once

#include "kernels/backend.hpp"

namespace wolfepack::cpu {

std::unique_ptr<RowReader> make_reader(const DenseRows& rows);
std::unique_ptr<RowReader> make_reader(const CompressedRows& rows);

}  // namespace wolfepack::cpu
