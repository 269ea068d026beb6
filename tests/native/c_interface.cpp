#include "frit/frit.h"
#include "on_each_device.hpp"

namespace {

using Pair = std::array<float, 2>;

class CInterface : public OnEachDevice {
 protected:
  frit_tensor* tensor(Pair values) {
    const int64_t length = 2;
    frit_tensor* made = nullptr;
    EXPECT_EQ(frit_tensor_create({&length, 1}, FRIT_F32, GetParam(), &made), FRIT_OK);
    EXPECT_EQ(frit_tensor_write(made, values.data(), sizeof values, nullptr), FRIT_OK);
    frit::Stream::current(GetParam()).synchronize();
    owned_.emplace_back(made, frit_tensor_destroy);
    return made;
  }

  static Pair read(const frit_tensor* x, frit_stream* stream) {
    Pair values{};
    EXPECT_EQ(frit_tensor_read(x, values.data(), sizeof values, stream), FRIT_OK);
    return values;
  }

  frit_plan* plan = nullptr;
  size_t bytes = 0;

 private:
  std::vector<std::shared_ptr<frit_tensor>> owned_;
};

TEST_P(CInterface, RebindsAPlanAndReplaysItInAGraph) {
  ASSERT_EQ(frit_multiply_plan(tensor({0, 0}), tensor({2, 3}), tensor({0, 0}), &bytes, &plan), FRIT_OK);
  frit_tensor* x = tensor({1, 1});
  const std::array names{"x1", "y"};
  const std::array tensors{x, x};
  ASSERT_EQ(frit_plan_rebind(plan, names.data(), tensors.data(), 2), FRIT_OK);
  frit_stream* stream = nullptr;
  frit_graph* graph = nullptr;
  ASSERT_EQ(frit_stream_create(GetParam(), &stream), FRIT_OK);
  ASSERT_EQ(frit_stream_begin_capture(stream), FRIT_OK);
  EXPECT_EQ(frit_plan_run(plan, nullptr, 0, stream), FRIT_OK);
  EXPECT_EQ(frit_stream_synchronize(stream), FRIT_ERROR_RUNTIME);
  ASSERT_EQ(frit_stream_end_capture(stream, &graph), FRIT_OK);
  frit_plan_destroy(plan);
  EXPECT_EQ(frit_graph_launch_count(graph), 1);
  EXPECT_STREQ(frit_graph_launch_operators(graph, 0), "multiply");
  EXPECT_EQ(frit_graph_launch_operators(graph, 1), nullptr);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(frit_graph_replay(graph), FRIT_OK);
  EXPECT_EQ(read(x, stream), (Pair{4, 9}));
  frit_stream_destroy(stream);
  frit_graph_destroy(graph);
}

TEST_P(CInterface, PassesOptionalAttributes) {
  frit_tensor* y = tensor({0, 0});
  const frit_scalar stop{true, 9, 0};
  ASSERT_EQ(frit_arange_plan({true, 4, 0}, &stop, {false, 0, 2.5}, FRIT_DTYPE_DEFAULT, nullptr, y, &bytes, &plan),
            FRIT_OK);
  EXPECT_EQ(frit_plan_run(plan, nullptr, 0, nullptr), FRIT_OK);
  frit_plan_destroy(plan);
  EXPECT_EQ(read(y, nullptr), (Pair{4, 6.5}));
}

TEST_P(CInterface, DrawsAfreshWithoutASeedAndRepeatsWithOne) {
  const int64_t length = 2;
  const int64_t seed = 5;
  frit_tensor* y = tensor({0, 0});
  const auto run_once = [&](frit_status planned) {
    EXPECT_EQ(planned, FRIT_OK);
    EXPECT_EQ(frit_plan_run(plan, nullptr, 0, nullptr), FRIT_OK);
    frit_plan_destroy(plan);
    return read(y, nullptr);
  };
  const auto draw = [&](const int64_t* given) {
    return run_once(frit_uniform_plan_v2({&length, 1}, 0, 1, given, FRIT_F32, GetParam(), y, &bytes, &plan));
  };
  frit_seed(1);
  const Pair first = draw(nullptr);
  EXPECT_NE(draw(nullptr), first);
  frit_seed(1);
  EXPECT_EQ(draw(nullptr), first);
  const Pair seeded = draw(&seed);
  EXPECT_EQ(run_once(frit_uniform_plan({&length, 1}, 0, 1, seed, FRIT_F32, GetParam(), y, &bytes, &plan)), seeded);
}

TEST_P(CInterface, TurnsEveryMistakeIntoAStatus) {
  frit_tensor* x = tensor({1, 2});
  EXPECT_EQ(frit_rms_norm_plan(nullptr, nullptr, 0, x, &bytes, &plan), FRIT_ERROR_VALUE);
  EXPECT_STREQ(frit_last_error(), "rms_norm: x is required");
  EXPECT_EQ(frit_rms_norm_plan(x, nullptr, 0, nullptr, &bytes, &plan), FRIT_ERROR_VALUE);
  EXPECT_STREQ(frit_last_error(), "rms_norm: output y is NULL");
  EXPECT_EQ(frit_gelu_plan(x, "quick", x, &bytes, &plan), FRIT_ERROR_VALUE);
  EXPECT_EQ(frit_astype_plan(x, 99, x, &bytes, &plan), FRIT_ERROR_TYPE);
  EXPECT_EQ(frit_exp_plan(x, x, nullptr, nullptr), FRIT_ERROR_VALUE);
  EXPECT_EQ(frit_plan_run(nullptr, nullptr, 0, nullptr), FRIT_ERROR_VALUE);
  EXPECT_EQ(frit_tensor_read(x, &bytes, 1, nullptr), FRIT_ERROR_VALUE);
  const int64_t huge = int64_t{1} << 50;
  EXPECT_EQ(frit_tensor_create({&huge, 1}, FRIT_U8, GetParam(), &x), FRIT_ERROR_MEMORY);
  EXPECT_EQ(x, nullptr);
  EXPECT_EQ(plan, nullptr);
}

INSTANTIATE_ON_EACH_DEVICE(CInterface);

}  // namespace
