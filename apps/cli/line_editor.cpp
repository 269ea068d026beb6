#include "line_editor.hpp"

#include <unistd.h>

#include <iostream>

#include "terminal.hpp"

#if FRIT_HAS_LIBEDIT
#include <histedit.h>

#include <climits>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <new>
#include <string_view>
#include <utility>
#include <vector>

#include "terminal_mode.hpp"

namespace frit::cli {

class LineEditor::Libedit {
 public:
  Libedit() {
    // libedit decodes keys by the locale, and would drop all but ASCII in "C". Models take UTF-8.
    std::setlocale(LC_CTYPE, "C.UTF-8");
    editor_.reset(el_init("frit", stdin, stderr, stderr));
    if (!editor_) throw std::bad_alloc();
    el_set(editor_.get(), EL_CLIENTDATA, this);
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(
        editor_.get(), EL_PROMPT, +[](EditLine* editor) { return of(editor).prompt_.data(); });
    // Between lines too, input is left as it comes. The terminal's own editing would cut a line typed ahead at 4,095
    // bytes, and make two line breaks of CRLF.
    el_set(editor_.get(), EL_SETTY, "-x", "-icanon", "-echo", "-icrnl", "-inlcr", nullptr);
    // While a line is edited, Ctrl-C is a key.
    el_set(editor_.get(), EL_SETTY, "-d", "-icrnl", "-inlcr", "intr=", nullptr);
    bind_keys();
  }

  std::optional<std::string> read(const std::string& prompt) {
    prompt_ = prompt;
    shown_ = entries_.size();
    entries_.emplace_back();
    el_resize(editor_.get());
    // libedit would show the prompt first, and a quick Ctrl-C would then end the program.
    el_set(editor_.get(), EL_PREP_TERM, 1);
    int count = 0;
    const wchar_t* entered = el_wgets(editor_.get(), &count);
    entries_.pop_back();
    if (entered == nullptr) return std::nullopt;
    std::wstring line(entered, count);
    if (line.ends_with(L'\n')) line.pop_back();
    if (!line.empty() && (entries_.empty() || entries_.back() != line)) entries_.push_back(line);
    std::string text(line.size() * MB_LEN_MAX, '\0');
    text.resize(std::wcstombs(text.data(), line.c_str(), text.size()));
    return text;
  }

 private:
  using Action = unsigned char (*)(EditLine*, wint_t);

  static Libedit& of(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return *static_cast<Libedit*>(self);
  }

  void bind_keys() {
    const auto define = [&](const wchar_t* name, Action action) {
      el_wset(editor_.get(), EL_ADDFN, name, name, action);
    };
    define(L"paste", [](EditLine* editor, wint_t) { return of(editor).paste(); });
    define(L"line-break", [](EditLine* editor, wint_t) { return of(editor).insert(L"\n"); });
    define(L"older", [](EditLine* editor, wint_t) { return of(editor).recall(of(editor).shown_ - 1); });
    define(L"newer", [](EditLine* editor, wint_t) { return of(editor).recall(of(editor).shown_ + 1); });
    constexpr std::pair<const char*, const char*> kBindings[] = {{"\\e[200~", "paste"},
                                                                 {"\\e^M", "line-break"},
                                                                 {"\\e[A", "older"},
                                                                 {"\\eOA", "older"},
                                                                 {"^P", "older"},
                                                                 {"\\e[B", "newer"},
                                                                 {"\\eOB", "newer"},
                                                                 {"^N", "newer"},
                                                                 {"^C", "em-kill-line"},
                                                                 {"^I", "ed-insert"},
                                                                 {"^W", "ed-delete-prev-word"},
                                                                 {"\\e[3~", "ed-delete-next-char"},
                                                                 {"\\e[1~", "ed-move-to-beg"},
                                                                 {"\\e[4~", "ed-move-to-end"},
                                                                 {"\\e[1;5C", "em-next-word"},
                                                                 {"\\e[1;5D", "ed-prev-word"}};
    for (const auto& [keys, action] : kBindings) el_set(editor_.get(), EL_BIND, keys, action, nullptr);
  }

  unsigned char insert(const std::wstring& text) {
    return text.empty() || el_winsertstr(editor_.get(), text.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
  }

  /// Takes all up to the terminal's closing bracket as text. Terminals send its line breaks as CR.
  unsigned char paste() {
    constexpr std::wstring_view kEnd = L"\033[201~";
    std::wstring text;
    for (wchar_t key = 0, previous = 0; !text.ends_with(kEnd); previous = key) {
      if (el_wgetc(editor_.get(), &key) != 1) return CC_EOF;
      if (key != L'\0' && (key != L'\n' || previous != L'\r')) text += key == L'\r' ? L'\n' : key;
    }
    text.resize(text.size() - kEnd.size());
    return insert(text);
  }

  /// libedit's own history keeps only 1,024 characters of the line that is being typed.
  unsigned char recall(size_t entry) {
    if (entry >= entries_.size()) return CC_ERROR;
    const LineInfoW* line = el_wline(editor_.get());
    const std::wstring current(line->buffer, line->lastchar);
    if (shown_ + 1 == entries_.size()) entries_.back() = current;
    el_cursor(editor_.get(), static_cast<int>(current.size()));
    el_deletestr(editor_.get(), static_cast<int>(current.size()));
    shown_ = entry;
    return insert(entries_[entry]);
  }

  TerminalMode mode_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, el_end};
  std::string prompt_;
  /// The history, which is never written to disk. While a line is read, that line is the last entry.
  std::vector<std::wstring> entries_;
  size_t shown_ = 0;
};

LineEditor::LineEditor() : libedit_(isatty(STDERR_FILENO) != 0 ? std::make_unique<Libedit>() : nullptr) {}

}  // namespace frit::cli
#else
class frit::cli::LineEditor::Libedit {};

frit::cli::LineEditor::LineEditor() = default;
#endif

namespace frit::cli {

LineEditor::~LineEditor() = default;

bool LineEditor::can_edit() const { return libedit_ != nullptr; }

std::optional<std::string> LineEditor::read(const std::string& prompt) {
#if FRIT_HAS_LIBEDIT
  if (libedit_) return libedit_->read(prompt);
#endif
  // Linux drops what is typed beyond this.
  constexpr size_t kLongestLine = 4095;
  for (std::string line; std::cerr << prompt, std::getline(std::cin, line);) {
    if (line.size() < kLongestLine) return line;
    note("the terminal cut this line at 4,095 bytes, so it was not sent: give a long text with --file");
  }
  return std::nullopt;
}

}  // namespace frit::cli
