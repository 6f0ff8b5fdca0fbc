// Temporary folders to remove if a signal ends the process; they can hold gigabytes.
#ifndef UF_OS_TEMPORARY_H
#define UF_OS_TEMPORARY_H

// Not thread safe. A signal that the program handles or ignores is left alone.
void uf_temporary_add(const char *folder);
void uf_temporary_forget(const char *folder);

#endif
