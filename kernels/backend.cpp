#include "kernels/backend.hpp"

namespace wolfepack {

double dot(Backend& backend, ConstSpan a, ConstSpan b) { return backend.dots({&a, 1}, {&b, 1})[0]; }

Later<double> dot_later(Backend& backend, ConstSpan a, ConstSpan b) {
  return [products = backend.dots_later({&a, 1}, {&b, 1})] { return products()[0]; };
}

Buffer combination(Backend& backend, std::span<const Term> terms) {
  Buffer out = backend.allocate(terms[0].vector.type, terms[0].vector.size);
  backend.combine(terms, out);
  return out;
}

Buffer combination(Backend& backend, std::initializer_list<Term> terms) {
  return combination(backend, std::span(terms.begin(), terms.size()));
}

void scale(Backend& backend, ConstMatrix in, ConstSpan factors, bool by_row, Matrix out) {
  if (by_row && in.cols == 1) {  // Kernels run along rows, and these are adjacent.
    return backend.multiply(in.transposed(), factors.repeated(1), out.transposed());
  }
  backend.multiply(in, by_row ? factors.repeated(in.cols).transposed() : factors.repeated(in.rows),
                   out);
}

ConstBuffer converted(Backend& backend, const ConstBuffer& buffer, DType type) {
  if (buffer.type == type || buffer.empty()) return buffer;
  const Buffer out = backend.allocate(type, buffer.size);
  backend.combine(std::array{Term{1, buffer}}, out);
  return out;
}

Buffer zeros(Backend& backend, DType type, std::size_t size) {
  Buffer out = backend.allocate(type, size);
  backend.zero(out);
  return out;
}

}  // namespace wolfepack
