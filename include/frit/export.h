#ifndef FRIT_EXPORT_H
#define FRIT_EXPORT_H

/* Marks a symbol that libfrit exports. Everything else is hidden. */
#define FRIT_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define FRIT_BEGIN_C extern "C" {
#define FRIT_END_C }
#else
#define FRIT_BEGIN_C
#define FRIT_END_C
#endif

#endif
