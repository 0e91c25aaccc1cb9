#pragma once

#include "data/reader.hpp"
#include "model/tallies.hpp"

// What a job asks of its data. The checks throw InputError.

namespace wolfepack {

void check_encoding_suits(const Source& source, const std::string& encoding);
void check_keys_suit(const Source& source, const Job& job);
/// Messages call the training rows `name`.
void check_keys_suit(const Job& job, const Schema& schema, const RowSet& train,
                     const std::string& name);

/// `classes` is ModelNeeds::classes.
ModelNeeds needs_of(const Job& job, ReadingRules rules, std::size_t classes);

}  // namespace wolfepack
