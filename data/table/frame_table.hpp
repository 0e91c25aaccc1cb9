#pragma once

#include "data/table/table.hpp"

namespace wolfepack {

/// The frame and the options must outlive the table.
std::unique_ptr<Table> open_frame_table(FrameSource& frame, const Reading& reading,
                                        const Expectations& expected);

}  // namespace wolfepack
