#ifndef FRIT_EXPORT_H
#define FRIT_EXPORT_H

/* Marks a symbol that libfrit exports. Everything else is hidden. */
#define FRIT_API __attribute__((visibility("default")))

#endif
