#include "core/dispatch/registry.hpp"

#include <dlfcn.h>

#include <mutex>

#include "core/fail.hpp"
#include "core/packages/host.hpp"
#include "core/packages/schema.hpp"
#include "core/text.hpp"
#include "frit/packages.hpp"

namespace frit {
namespace {

namespace fs = std::filesystem;

struct LoadedPackage : Package {
  void* library = nullptr;
  std::vector<std::unique_ptr<PackageSchema>> schemas;
  /// One for each of `kernels`.
  std::vector<KernelEntry> entries;
};

/// It never changes: loading a package replaces it, so that planning takes no lock. None is ever freed.
struct Catalogue {
  std::vector<const Schema*> operators;
  std::vector<const LoadedPackage*> packages{};
  const Catalogue* replaced = nullptr;
};

std::atomic<const Catalogue*>& latest() {
  static std::atomic<const Catalogue*> catalogue =
      new Catalogue{{built_in_operators().begin(), built_in_operators().end()}};
  return catalogue;
}

/// "swish" or "acme.swish".
const Schema* find_in(const Package& package, std::string_view name) {
  if (name.starts_with(package.vendor + ".")) name.remove_prefix(package.vendor.size() + 1);
  const auto found = std::ranges::find(package.operators, name, &Schema::name);
  return found != package.operators.end() ? *found : nullptr;
}

const Schema& find_in(const Catalogue& catalogue, std::string_view name) {
  if (const Schema* schema = find_built_in(name.starts_with("frit.") ? name.substr(5) : name)) return *schema;
  for (const Package* package : catalogue.packages) {
    if (const Schema* schema = find_in(*package, name)) return *schema;
  }
  const bool has_vendor = contains(name, ".");
  fail(ErrorKind::value, "there is no operator called '{}'{}", name,
       has_vendor ? ": name its package in FRIT_OPS_PATH, or load it first" : "");
}

std::vector<int> version_numbers(std::string_view text) {
  std::vector<int> numbers;
  for (const std::string_view part : split(text, '.')) numbers.push_back(std::atoi(std::string(part).c_str()));
  numbers.resize(std::max<size_t>(numbers.size(), 3));
  return numbers;
}

const frit_package& introduce(void* library) {
  const auto entry = reinterpret_cast<decltype(&frit_package_entry)>(dlsym(library, "frit_package_entry"));
  if (entry == nullptr) fail(ErrorKind::io, "it is a library, but not an operator package");
  const frit_package& package = c::required(entry(&package_host()), "what frit_package_entry returned");
  c::required(package.vendor, "its vendor");
  if (version_numbers(c::text_of(package.needs, "the version that it needs")) > version_numbers(version())) {
    fail(ErrorKind::runtime, "package {} needs frit {} or later, and this is {}", package.vendor, package.needs,
         version());
  }
  if (package.revision > FRIT_PACKAGE_REVISION) {
    fail(ErrorKind::runtime,
         "package {} needs a newer frit: it was built for revision {} of package.h, and frit {} has {}", package.vendor,
         package.revision, version(), int{FRIT_PACKAGE_REVISION});
  }
  return package;
}

void refuse_rival_claims(const Package& package, const Package& earlier) {
  const auto claim = [&](bool is_claimed, const std::string& what) {
    require(!is_claimed, "{} is claimed both by package {} and by package {} ({})", what, package.vendor,
            earlier.vendor, earlier.path.string());
  };
  claim(package.vendor == earlier.vendor, "the vendor name");
  for (const Schema* schema : package.operators) {
    claim(find_in(earlier, schema->name) != nullptr, fmt::format("the operator name '{}'", schema->name));
  }
  for (const auto& [schema, backend, dtypes] : package.kernels) {
    for (const Package::Kernel& other : earlier.kernels) {
      claim(other.schema == schema && other.backend == backend, fmt::format("{} on {}", schema->name, backend));
    }
  }
}

void add_kernel(LoadedPackage& package, const frit_package_kernel& kernel) {
  require(kernel.name != nullptr && kernel.backend != nullptr && kernel.plan != nullptr, "a kernel has a NULL in it");
  const Schema* schema = contains(kernel.name, ".") ? find_in(package, kernel.name) : find_built_in(kernel.name);
  // A tailored build may lack the operator, and then has no use for the kernel.
  if (schema == nullptr) return;
  for (const Package::Kernel& other : package.kernels) {
    require(other.schema != schema || other.backend != kernel.backend, "it has two {} kernels for {}", kernel.backend,
            schema->name);
  }
  package.entries.push_back(adopt_kernel(*schema, kernel));
  package.kernels.push_back({schema, kernel.backend, package.entries.back().dtypes});
}

const Package* load(const fs::path& path) {
  static std::mutex loading;
  std::unique_ptr<void, int (*)(void*)> library(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL), dlclose);
  if (library == nullptr) fail(ErrorKind::io, "it cannot be loaded ({})", dlerror());
  const std::lock_guard lock(loading);
  const Catalogue* before = latest();
  for (const LoadedPackage* package : before->packages) {
    if (package->library == library.get()) return package;
  }
  const frit_package& declared = introduce(library.get());
  auto package = std::make_unique<LoadedPackage>();
  package->vendor = declared.vendor;
  package->path = path;
  for (const frit_package_operator& each : std::span(declared.operators, declared.operator_count)) {
    package->schemas.push_back(std::make_unique<PackageSchema>(each, declared.vendor));
    package->operators.push_back(package->schemas.back().get());
  }
  for (const frit_package_kernel& each : std::span(declared.kernels, declared.kernel_count)) add_kernel(*package, each);
  for (const Package* earlier : before->packages) refuse_rival_claims(*package, *earlier);

  auto after = std::make_unique<Catalogue>(Catalogue{before->operators, before->packages, before});
  after->packages.push_back(package.get());
  // Where frit has since gained an operator of the same name, the package's needs its vendor in front.
  std::ranges::copy_if(package->operators, std::back_inserter(after->operators),
                       [](const Schema* schema) { return find_built_in(schema->name) == nullptr; });
  std::ranges::sort(after->operators, {}, &Schema::name);
  package->library = library.release();
  latest() = after.release();
  return package.release();
}

std::vector<fs::path> package_files(const fs::path& given) {
  std::error_code error;
  const fs::path path = fs::absolute(given, error);
  if (error || !fs::exists(path, error)) fail(ErrorKind::io, "{}: there is no such file or folder", given.string());
  if (!fs::is_directory(path, error)) return {path};
  std::vector<fs::path> files;
  for (const fs::path& folder : {path, path / "lib"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      const std::string name = entry.path().filename();
      if (name.starts_with("libfrit-ops-") && name.ends_with(".so")) files.push_back(entry.path());
    }
  }
  if (files.empty()) fail(ErrorKind::io, "{}: the folder has no libfrit-ops-*.so", given.string());
  std::ranges::sort(files);
  return files;
}

std::vector<const Package*> load_all(const fs::path& path) {
  std::vector<const Package*> loaded;
  for (const fs::path& file : package_files(path)) {
    loaded.push_back(with_subject(file.native(), [&] { return load(file); }));
  }
  return loaded;
}

/// While FRIT_OPS_PATH cannot be loaded, every call fails: its kernels were asked for.
const Catalogue& catalogue() {
  [[maybe_unused]] static const bool path_is_loaded = with_subject("FRIT_OPS_PATH", [] {
    // A program that runs with more rights than its user must not load that user's code.
    const char* listed = secure_getenv("FRIT_OPS_PATH");
    for (const std::string_view path : split(listed != nullptr ? listed : "", ':')) load_all(path);
    return true;
  });
  return *latest();
}

}  // namespace

const Schema* find_built_in(std::string_view name) {
  const std::span<const Schema* const> all = built_in_operators();
  const auto found = std::ranges::lower_bound(all, name, {}, &Schema::name);
  return found != all.end() && (*found)->name == name ? *found : nullptr;
}

const KernelEntry* find_package_kernel(const Schema& schema, std::string_view backend) {
  for (const LoadedPackage* package : catalogue().packages) {
    for (size_t i = 0; i < package->kernels.size(); ++i) {
      if (package->kernels[i].schema == &schema && package->kernels[i].backend == backend) return &package->entries[i];
    }
  }
  return nullptr;
}

std::span<const Schema* const> operators() { return catalogue().operators; }

const Schema& find_operator(std::string_view name) {
  const Schema* own = find_built_in(name);
  return own != nullptr ? *own : find_in(catalogue(), name);
}

std::vector<const Package*> load_packages(const fs::path& path) {
  catalogue();
  return load_all(path);
}

std::vector<const Package*> packages() {
  const Catalogue& now = catalogue();
  return {now.packages.begin(), now.packages.end()};
}

}  // namespace frit
