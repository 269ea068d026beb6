# XGrammar, as the static library frit_xgrammar. Its wheel has no headers, so it is built from its source package.
set(version 0.2.9)
set(sha256 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)
set(url https://files.pythonhosted.org/packages/3a/2f/5bf8e8fa6619cff534932f79b0abc81a417d354bc5093252c1a6081d0a93)

set(source ${FRIT_XGRAMMAR_SOURCE})
if(NOT IS_DIRECTORY "${source}")
  set(package ${source})
  set(folder ${PROJECT_BINARY_DIR}/xgrammar)
  set(source ${folder}/xgrammar-${version})
  if(NOT EXISTS ${source}/unpacked)
    if(NOT package)
      set(package ${url}/xgrammar-${version}.tar.gz)
    elseif(NOT package MATCHES "://")
      set(package file://${package})
    endif()
    message(NOTICE "Fetching XGrammar ${version}, for constrained output, from ${package}")
    file(DOWNLOAD ${package} ${folder}/source.tar.gz STATUS status INACTIVITY_TIMEOUT 60 TLS_VERIFY ON)
    file(SHA256 ${folder}/source.tar.gz found)
    if(NOT found STREQUAL sha256)
      list(GET status 1 reason)
      message(FATAL_ERROR "${package} did not give the file with SHA-256 ${sha256} (the transfer: ${reason}). Set "
                          "FRIT_XGRAMMAR_SOURCE to a copy of it, or build without it with -DFRIT_CONSTRAINTS=OFF.")
    endif()
    file(ARCHIVE_EXTRACT INPUT ${folder}/source.tar.gz DESTINATION ${folder})
    file(TOUCH ${source}/unpacked)
  endif()
endif()
# picojson has its licence only at the top of its header.
set(FRIT_XGRAMMAR_NOTICES ${source}/LICENSE ${source}/NOTICE ${source}/3rdparty/picojson/picojson.h)

# frit takes over its logging. Its namespaces are renamed, so that a program with a static frit can have its own copy.
add_library(frit_xgrammar_headers INTERFACE)
target_include_directories(frit_xgrammar_headers SYSTEM INTERFACE ${source}/include ${source}/cpp
                           ${source}/3rdparty/dlpack/include ${source}/3rdparty/picojson)
target_compile_definitions(frit_xgrammar_headers INTERFACE XGRAMMAR_LOG_CUSTOMIZE=1 XGRAMMAR_ENABLE_CPPTRACE=0
                           xgrammar=frit_xgrammar picojson=frit_picojson)

if(FRIT_XGRAMMAR_LIBRARY AND NOT FRIT_IS_STATIC)
  add_library(frit_xgrammar STATIC IMPORTED)
  set_target_properties(frit_xgrammar PROPERTIES IMPORTED_LOCATION ${FRIT_XGRAMMAR_LIBRARY})
  return()
endif()

# Three merged files, each optimised only as far as it matters: what computes masks, what builds automata, and the
# parsers. The linker takes the first copy of an inline function, so the order counts. Two converters share a name.
file(GLOB O0 ${source}/cpp/*.cc ${source}/cpp/support/*.cc ${source}/cpp/converter_ext/*.cc)
set(O2 compiled_grammar earley_parser grammar_compiler grammar_matcher tokenizer_info)
set(O1 fsm fsm_builder grammar_functor converter_ext/minimax_m3)
list(TRANSFORM O2 REPLACE ".+" "${source}/cpp/\\0.cc")
list(TRANSFORM O1 REPLACE ".+" "${source}/cpp/\\0.cc")
list(REMOVE_ITEM O0 ${O2} ${O1})
add_library(frit_xgrammar STATIC)
foreach(level O2 O1 O0)
  list(TRANSFORM ${level} REPLACE ".+" "#include \"\\0\"\n")
  list(JOIN ${level} "" text)
  set(merged ${PROJECT_BINARY_DIR}/xgrammar/${level}.cc)
  file(CONFIGURE OUTPUT ${merged} CONTENT "${text}")
  set_source_files_properties(${merged} PROPERTIES COMPILE_OPTIONS "-w;-${level}")
  target_sources(frit_xgrammar PRIVATE ${merged})
endforeach()
target_link_libraries(frit_xgrammar PRIVATE frit_xgrammar_headers)
set_target_properties(frit_xgrammar PROPERTIES CXX_STANDARD 17 UNITY_BUILD OFF COMPILE_WARNING_AS_ERROR OFF
                                               ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/xgrammar)
