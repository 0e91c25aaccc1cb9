#pragma once

#include "run/problem.hpp"

namespace wolfepack {

/// Tells the user what is about to be trained and how, and warns of what in the data may spoil it.
void note_problem(const Problem& problem, const Note& note);

}  // namespace wolfepack
