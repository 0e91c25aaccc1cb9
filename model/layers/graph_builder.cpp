#include "model/layers/graph_builder.hpp"

#include <numbers>

namespace wolfepack {

std::string GraphBuilder::activated(const std::string& x, Activation activation) {
  switch (activation) {
    case Activation::relu: return node("Relu", {x});
    case Activation::tanh: return node("Tanh", {x});
    case Activation::sigmoid: return node("Sigmoid", {x});
    case Activation::silu: return node("Mul", {x, node("Sigmoid", {x})});
    case Activation::gelu: break;
    case Activation::none: return x;
  }
  const std::string erf = node("Erf", {node("Div", {x, scalar(std::numbers::sqrt2)})});
  const std::string half = node("Mul", {x, scalar(0.5)});
  return node("Mul", {half, node("Add", {erf, scalar(1)})});
}

}  // namespace wolfepack
