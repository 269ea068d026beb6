// Calls the package's operator. FRIT_OPS_PATH names the package.
#include <acme/ops.hpp>
#include <cstdio>

int main() try {
  const auto x = frit::Tensor::from_vector<float>({-1, 0, 1});
  for (const float y : acme::swish(x, {.beta = 2}).to_vector<float>()) std::printf("%.4f\n", y);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
