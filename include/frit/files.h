/* Files of tensors, in C. The format of a file that is read is told from its contents, not from its name. */
#ifndef FRIT_FILES_H
#define FRIT_FILES_H

#include "frit/runtime.h"

FRIT_BEGIN_C

/* Tensors with names, sorted by name. */
typedef struct frit_tensor_map frit_tensor_map;

enum {
  /* Read-only tensors over a mapping of the file, which must not be cut short while they live. */
  FRIT_LOAD_SHARED = 1,
  FRIT_SAVE_OVERWRITE = 2,
  /* Deflates the arrays of an NPZ file. */
  FRIT_SAVE_COMPRESS = 4
};

/* Every tensor of a GGUF, safetensors, NPZ or NPY file. That of an NPY file is called "arr_0". */
FRIT_API frit_status frit_load(const char* path, const char* device, uint32_t flags, frit_tensor_map** map);
FRIT_API size_t frit_tensor_map_size(const frit_tensor_map* map);
/* NULL past the end. A name is valid as long as the map is. */
FRIT_API const char* frit_tensor_map_name(const frit_tensor_map* map, size_t index);
/* A tensor whose type frit cannot read has its name in the map, and getting it fails with the reason. */
FRIT_API frit_status frit_tensor_map_get(const frit_tensor_map* map, const char* name, frit_tensor** tensor);
FRIT_API void frit_tensor_map_destroy(frit_tensor_map* map);

/* Writes a .safetensors or .npz file. If that fails, what was at `path` is untouched. `metadata`, for safetensors, is
 * NULL, or keys and values in turn and then NULL. Both wait for the current stream of each tensor's device. */
FRIT_API frit_status frit_save(const char* path, const char* const* names, frit_tensors tensors,
                               const char* const* metadata, uint32_t flags);
FRIT_API frit_status frit_save_npy(const char* path, const frit_tensor* tensor, uint32_t flags);

/* The file's "format", "metadata" and "tensors" as JSON, from its header alone. `frit_free` frees it. */
FRIT_API frit_status frit_inspect(const char* path, char** json);

FRIT_END_C

#endif
