#include <set>
#include <thread>

#include "on_each_device.hpp"

namespace {

using frit::Tensor;
using Values = std::vector<float>;

class Plans : public OnEachDevice {
 protected:
  static Tensor tensor(const Values& values) { return Tensor::from_vector(values, GetParam()); }
  static Tensor bytes(size_t count) {
    return Tensor::empty({static_cast<int64_t>(count)}, frit::DType::u8, GetParam());
  }

  static std::string error_of(const std::function<void()>& call) {
    try {
      call();
    } catch (const frit::Error& error) {
      return error.what();
    }
    return "no error";
  }

  /// Its decomposition needs workspace.
  static frit::Plan decomposed_add_relu(const Tensor& a, const Tensor& b) {
    frit::force_decompositions(true);
    frit::Plan plan = frit::plan_add_relu(a, b);
    frit::force_decompositions(false);
    return plan;
  }
};

TEST_P(Plans, KeepTheirTensorsAndRunWithoutAllocating) {
  const frit::Plan plan = decomposed_add_relu(tensor({1, -5}), tensor({2, 3}));
  ASSERT_GT(plan.workspace_bytes(), 0);
  const Tensor workspace =
      bytes(plan.workspace_bytes() + 1).slice(0, 1, static_cast<int64_t>(plan.workspace_bytes()) + 1);
  const frit::MemoryUse before = plan.device().memory();
  plan.device().set_memory_limit(0);
  plan.run(workspace.data(), workspace.bytes(), frit::Stream::current(plan.device()));
  plan.device().set_memory_limit(before.limit);
  EXPECT_EQ(plan.tensor("y").to_vector<float>(), (Values{3, 0}));
}

TEST_P(Plans, RefuseASmallWorkspace) {
  const frit::Plan plan = decomposed_add_relu(tensor({1}), tensor({2}));
  const Tensor workspace = bytes(8);
  EXPECT_EQ(error_of([&] { plan.run(workspace.data(), 8, frit::Stream(GetParam())); }),
            "add_relu: the workspace has 8 bytes, expected " + std::to_string(plan.workspace_bytes()));
}

TEST_P(Plans, RebindToBuffersOfAnotherAlignment) {
  const Tensor aligned = tensor(Values(8, 1));
  frit::Plan plan = frit::plan_add(aligned, aligned);
  const Tensor shifted = tensor({0, 1, 2, 3, 4, 5, 6, 7, 8}).slice(0, 1, 9);
  plan.rebind({{{"x1", shifted}, {"y", shifted}}});
  plan.run();
  EXPECT_EQ(shifted.to_vector<float>(), (Values{2, 3, 4, 5, 6, 7, 8, 9}));
}

TEST_P(Plans, StayAsTheyWereWhenRebindingFails) {
  const Tensor x = tensor({1, 2, 3});
  frit::Plan plan = frit::plan_add(x.slice(0, 0, 2), tensor({10, 20}));
  EXPECT_EQ(error_of([&] {
              plan.rebind({{{"y", x.slice(0, 1, 3)}}});
            }),
            "add: y overlaps x1 in memory without being the same view");
  EXPECT_TRUE(error_of([&] { plan.rebind({{{"x2", x}}}); }).starts_with("add: x2 is f32 [3]"));
  EXPECT_EQ(error_of([&] { plan.rebind({{{"z", x}}}); }), "add has no argument called 'z'");
  plan.run();
  EXPECT_EQ(plan.tensor("y").to_vector<float>(), (Values{11, 22}));
}

TEST_P(Plans, ComeFromCallsByName) {
  frit::Call call("rms_norm");
  call.set("x", tensor({3, -3})).set("eps", 7.0).run();
  EXPECT_FLOAT_EQ(call.tensor("y").to_vector<float>()[1], -0.75F);
  EXPECT_EQ(error_of([&] { call.set("eps", true); }), "rms_norm: eps does not hold a value of this type");
  EXPECT_EQ(error_of([] { frit::Call("rms_norm").run(); }), "rms_norm: x is required");
}

TEST_P(Plans, InAGraphOutliveEverythingElse) {
  const frit::Stream stream(GetParam());
  const frit::StreamScope scope(stream);
  const Tensor counter = tensor({0});
  std::optional<frit::Plan> plan = decomposed_add_relu(counter, tensor({2}));
  const frit::Graph graph = stream.capture([&] {
    plan->run();
    frit::copy(plan->tensor("y"), {.out = counter});
  });
  plan.reset();
  const Tensor reuse = tensor({100});
  for (int i = 0; i < 3; ++i) graph.replay();
  EXPECT_EQ(counter.to_vector<float>(), Values{6});
}

TEST_P(Plans, InAGraphSeeWhatAChainComputesBeforeThem) {
  const Tensor x = tensor({1, -5});
  Tensor y;
  const frit::Graph graph = frit::Stream::current(GetParam()).capture([&] {
    const frit::Plan plan = frit::plan_relu(x * 2 + 1);
    plan.run();
    y = -plan.tensor("y") + x;
  });
  EXPECT_EQ(frit::launches(graph), (std::vector<std::string>{"multiply add", "relu", "negative add"}));
  graph.replay();
  EXPECT_EQ(y.to_vector<float>(), (Values{-2, -5}));
}

TEST_P(Plans, AreRefusedInACapturedFunction) {
  using Tensors = frit::CapturedFunction::Tensors;
  const auto planned = [](const Tensors& arguments) {
    frit::plan_relu(arguments[0]).run();
    return arguments;
  };
  EXPECT_EQ(error_of([&] { frit::CapturedFunction({tensor({1})}, planned); }),
            "relu: a compiled function cannot run a plan, whose tensors are fixed");
  const frit::CapturedFunction called({tensor({1})}, [](const Tensors& x) { return Tensors{frit::relu(x[0] + 1)}; });
  EXPECT_EQ(called.run({tensor({4})})->at(0).to_vector<float>(), Values{5});
  EXPECT_TRUE(error_of([&] { called.run({tensor({1, 2})}); }).ends_with("are not those that were captured"));
}

TEST_P(Plans, DrawAfreshOnEachRunUnlessTheyHaveASeed) {
  const auto different_runs = [](const frit::Plan& plan) {
    std::set<Values> seen;
    for (int i = 0; i < 3; ++i) {
      plan.run();
      seen.insert(plan.tensor("y").to_vector<float>());
    }
    return seen.size();
  };
  EXPECT_EQ(different_runs(frit::plan_randn({8}, {.device = GetParam()})), 3);
  EXPECT_EQ(different_runs(frit::plan_randn({8}, {.seed = 0, .device = GetParam()})), 1);
}

TEST_P(Plans, FollowTheSeedOfTheProcess) {
  const frit::Plan plan = frit::plan_uniform({8}, {.device = GetParam()});
  const auto run_after = [&](int64_t seed) {
    frit::seed(seed);
    plan.run();
    return plan.tensor("y").to_vector<float>();
  };
  EXPECT_EQ(run_after(1), run_after(1));
  EXPECT_NE(run_after(1), run_after(2));
}

TEST_P(Plans, LoseNoRunWhenThreadsShareThem) {
  constexpr int kThreads = 4;
  const int runs = frit::Device(GetParam()).is_cpu() ? 5000 : 100;
  const Tensor x = tensor(Values(4096, 0));
  const frit::Plan plan = frit::plan_add(x, tensor({1}), {.out = x});
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < runs; ++i) plan.run();
    });
  }
  threads.clear();
  EXPECT_EQ(x.to_vector<float>(), Values(4096, static_cast<float>(kThreads * runs)));
}

TEST_P(Plans, RaiseAFaultFromTheRunOnTheCpuAndFromTheNextWaitOnAGpu) {
  const frit::Plan plan =
      frit::plan_take(tensor({1, 2, 3}), Tensor::from_vector(std::vector<int64_t>{1, 9}, GetParam()));
  const std::string from_run = error_of([&] { plan.run(); });
  const std::string from_wait = error_of([&] { frit::Stream::current(plan.device()).synchronize(); });
  EXPECT_EQ(plan.device().is_cpu() ? from_run : from_wait, "take: index 9 is out of range");
  EXPECT_EQ(plan.device().is_cpu() ? from_wait : from_run, "no error");
  EXPECT_EQ(plan.tensor("y").to_vector<float>(), (Values{2, 0}));
}

INSTANTIATE_ON_EACH_DEVICE(Plans);

}  // namespace
