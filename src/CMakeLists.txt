find_package(Threads REQUIRED)
find_package(fmt)
find_package(CURL)
find_package(nlohmann_json)
find_package(PkgConfig REQUIRED)
pkg_check_modules(Highway IMPORTED_TARGET libhwy libhwy-contrib)
pkg_check_modules(PCRE2 IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(Utf8proc IMPORTED_TARGET libutf8proc)
pkg_check_modules(Zip IMPORTED_TARGET libzip)
frit_require(fmt CURL nlohmann_json Highway PCRE2 Utf8proc Zip)

frit_layer(core FOLDER core LIBRARIES ${CMAKE_DL_LIBS})
target_link_libraries(frit_core_headers INTERFACE fmt::fmt)
set_source_files_properties(core/device.cpp PROPERTIES COMPILE_DEFINITIONS
                            "FRIT_VERSION=\"${PROJECT_VERSION}\";FRIT_BACKEND_NAMES=\"cpu\",\"cuda\",\"vulkan\"")

frit_layer(ops FOLDER ops USES core)
target_sources(frit_ops PRIVATE ${FRIT_GENERATED_SOURCES})
target_include_directories(frit_ops_headers INTERFACE ${FRIT_GENERATED}/private)

frit_layer(shared FOLDER backends/shared USES ops)

frit_layer(cpu FOLDER backends/cpu USES shared LIBRARIES PkgConfig::Highway Threads::Threads)
# Of Highway's x86 targets only AVX2 and the portable one are built. Vectors never cross a file, so their ABI is moot.
target_compile_definitions(frit_cpu PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3|HWY_AVX3_DL)")
# Nothing reads errno or the floating-point flags, and keeping them right would keep loops scalar.
target_compile_options(frit_cpu PRIVATE -fno-math-errno -fno-trapping-math)
target_compile_options(frit_cpu PRIVATE -ffp-contract=fast -Wno-psabi $<$<NOT:$<BOOL:${FRIT_SANITIZE}>>:-O3>)

frit_layer(io FOLDER io USES core LIBRARIES CURL::libcurl PkgConfig::Zip nlohmann_json::nlohmann_json)
frit_layer(llm FOLDER llm USES io LIBRARIES PkgConfig::PCRE2 PkgConfig::Utf8proc nlohmann_json::nlohmann_json)

add_library(frit SHARED)
add_library(frit::frit ALIAS frit)
target_link_libraries(frit PUBLIC frit_public_headers PRIVATE frit_core frit_ops frit_shared frit_cpu frit_io frit_llm)
target_link_options(frit PRIVATE LINKER:--no-undefined)
set_target_properties(frit PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH "$ORIGIN")

if(FRIT_HAS_CUDA)
  add_subdirectory(backends/cuda)
  list(APPEND FRIT_MODULES frit-cuda)
endif()
if(FRIT_HAS_VULKAN)
  add_subdirectory(backends/vulkan)
  list(APPEND FRIT_MODULES frit-vulkan)
endif()
set(FRIT_MODULES ${FRIT_MODULES} PARENT_SCOPE)
