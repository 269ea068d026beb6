#pragma once

#include <gtest/gtest.h>

#include "frit/frit.hpp"

/// A suite whose tests run once for each backend, and say so when they skip one.
class OnEachDevice : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    for (const auto& [name, reason] : frit::absent_backends()) {
      if (name != GetParam()) continue;
      if (std::getenv("FRIT_TEST_NEEDS_GPU") != nullptr) FAIL() << reason;
      GTEST_SKIP() << "no " << name << " device: " << reason;
    }
  }
};

#define INSTANTIATE_ON_EACH_DEVICE(Suite)                                       \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values("cpu", "cuda", "vulkan"), \
                           [](const auto& info) { return info.param; })
