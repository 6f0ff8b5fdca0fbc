// Where a process was when it crashed.
#ifndef UF_OS_FRAMES_H
#define UF_OS_FRAMES_H

// If a thread crashes from now on, writes its stack to this file before the process dies as it
// would have. Each line is a frame, innermost first: the name of the library's file, the offset in
// it and the function's symbol, which may be empty, with tabs between them.
void uf_write_frames_on_crash(const char *path);

#endif
