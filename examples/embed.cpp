// Streams a model's answer to one question.
#include <frit/frit.hpp>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: example_embed MODEL QUESTION\n";
    return 2;
  }
  try {
    const frit::Model model = frit::Model::load(argv[1], {.device = "auto"});
    const std::vector<frit::Message> conversation{{"user", argv[2]}};
    const auto show = [](std::string_view text) { return (std::cout << text << std::flush).good(); };
    frit::Session(model).generate(conversation, show, {.max_tokens = 128});
    std::cout << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
