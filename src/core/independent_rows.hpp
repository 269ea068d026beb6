#pragma once

namespace frit {

/// Up to this many tokens, every backend's products and paged attention give each the bits that it would get alone.
inline constexpr int kIndependentRows = 16;

}  // namespace frit
